#pragma once

#include "kernels/draw/cuda/tiles.cuh"

namespace tokendraw::kernels::cuda {

/// A group of logits, of any type and at any address. Nothing waits for them before `values`.
class LooseGroup {
 public:
  TD_SHARED void load(Floats row, int vocab_size, int group) {
    const void* first = (row + int64_t{group} * kPerLane).data;
    const int left = vocab_size - group * kPerLane;
    const bool wide = row.type == DataType::kFp32;
    packed_ = left >= kPerLane && reinterpret_cast<uintptr_t>(first) % sizeof(uint4) == 0;
    const auto load_vector = [&](int i) {
      const uint4 vector = loadCached(static_cast<const uint4*>(first) + i);
      memcpy(words_ + 4 * i, &vector, sizeof vector);
    };
    const auto load_singly = [&](const auto* logits) {
#pragma unroll
      for (int i = 0; i < kPerLane; ++i) {
        words_[i] = maskedBits(row.type);
        if (i < left) words_[i] = loadCached(logits + i);
      }
    };
    if (packed_) {
      load_vector(0);
      if (wide) load_vector(1);
    } else if (wide) {
      load_singly(static_cast<const uint32_t*>(first));
    } else {
      load_singly(static_cast<const uint16_t*>(first));
    }
  }

  TD_SHARED Values values(DataType type) const {
    if (type == DataType::kFp32) return as<float>().unpack();
    return type == DataType::kBf16 ? as<Bf16>().unpack() : as<Fp16>().unpack();
  }

 private:
  template <class Logit>
  TD_SHARED Packed<Logit> as() const {
    Packed<Logit> made;
#pragma unroll
    for (int i = 0; i < Packed<Logit>::kWords; ++i) {
      made.words[i] = words_[i];
      if constexpr (!Packed<Logit>::kWide) {
        if (!packed_) made.words[i] = __byte_perm(words_[2 * i], words_[2 * i + 1], 0x5410);
      }
    }
    return made;
  }

  uint32_t words_[kPerLane] = {};
  bool packed_ = false;
};

}  // namespace tokendraw::kernels::cuda
