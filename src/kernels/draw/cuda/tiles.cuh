// Reading tiles. A warp takes a tile, and each lane a group: eight tokens in a row.
#pragma once

#include <cuda_bf16.h>

#include <type_traits>

#include "kernels/draw/cuda/workspace.cuh"

namespace tokendraw::kernels::cuda {

inline constexpr int kPerLane = kTileSize / kLanes;

TD_SHARED int groupOfLane(int tile) { return tile * kLanes + laneIndex(); }
TD_SHARED int firstTokenOfLane(int tile) { return groupOfLane(tile) * kPerLane; }

/// Tells the compiler that the address is global, which it cannot see through the plan.
template <class T>
TD_SHARED T loadCached(const T* address) {
#ifdef __CUDA_ARCH__
  return __ldca(address);
#else
  return *address;
#endif
}

TD_SHARED float maxOrNan(float a, float b) {
  float result;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}

/// Maps a float's bits to an integer of the same order, and back. The hardware's NaN is positive,
/// so it comes out largest.
TD_SHARED int32_t flipNegative(int32_t bits) { return bits ^ (bits >> 31 & kLargestInt); }

TD_SHARED float warpMaximum(float value) {
  return __int_as_float(
      flipNegative(__reduce_max_sync(kAllLanes, flipNegative(__float_as_int(value)))));
}

TD_SHARED float roughExp2(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

struct Values {
  float at[kPerLane];

  /// `at[index]`, without the local memory that indexing would need.
  TD_SHARED float pick(int index) const {
    float value = at[0];
#pragma unroll
    for (int i = 1; i < kPerLane; ++i) value = index == i ? at[i] : value;
    return value;
  }

  /// The first index that holds `value`, or `kPerLane`.
  TD_SHARED int find(float value) const {
    int index = kPerLane;
#pragma unroll
    for (int i = kPerLane - 1; i >= 0; --i) index = at[i] == value ? i : index;
    return index;
  }

  TD_SHARED float maximum() const {
    return maxOrNan(maxOrNan(maxOrNan(at[0], at[1]), maxOrNan(at[2], at[3])),
                    maxOrNan(maxOrNan(at[4], at[5]), maxOrNan(at[6], at[7])));
  }
};

TD_SHARED uint32_t tileMass(const Values& values, Scale scale) {
  uint32_t mass = 0;
#pragma unroll
  for (const float value : values.at) mass += scale.tileWeight(value);
  return WarpSum{}(mass);
}

/// A lane's tokens as they are stored.
template <class Logit>
struct alignas(16) Packed {
  static constexpr bool kWide = std::is_same_v<Logit, float>;
  static constexpr bool kBrain = std::is_same_v<Logit, Bf16>;
  static constexpr int kWords = kWide ? kPerLane : kPerLane / 2;
  static constexpr uint32_t kMaskedWord = maskedBits(dataTypeOf<Logit>()) * (kWide ? 1 : 0x10001);

  uint32_t words[kWords];

  TD_SHARED void maskFrom(int count) {
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      if (count <= (kWide ? i : 2 * i)) words[i] = kMaskedWord;
      if (!kWide && count == 2 * i + 1) words[i] = (words[i] & 0xffff) | kMaskedWord << 16;
    }
  }

  TD_SHARED Values unpack() const {
    Values values;
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      if constexpr (kWide) {
        values.at[i] = readLogit(floatFromBits(words[i]));
      } else if constexpr (kBrain) {
        values.at[2 * i] = floatFromBits(words[i] << 16);
        values.at[2 * i + 1] = floatFromBits(words[i] & 0xffff0000);
      } else {
        values.at[2 * i] = widen(Fp16{static_cast<uint16_t>(words[i])});
        values.at[2 * i + 1] = widen(Fp16{static_cast<uint16_t>(words[i] >> 16)});
      }
    }
    return values;
  }

  TD_SHARED float maximum() const {
    if constexpr (kWide) {
      Values values;
      memcpy(values.at, words, sizeof words);
      return readLogit(values.maximum());
    } else {
      std::conditional_t<kBrain, __nv_bfloat162, __half2> pairs[kWords];
      memcpy(static_cast<void*>(pairs), words, sizeof words);
      const auto pair =
          __hmax2_nan(__hmax2_nan(pairs[0], pairs[1]), __hmax2_nan(pairs[2], pairs[3]));
      return static_cast<float>(__hmax_nan(pair.x, pair.y));
    }
  }
};

template <class T, int kCount>
struct Several {
  T at[kCount];
};

/// For rows that start at a multiple of 16 bytes and have room for whole groups. A group beyond the
/// row reads as masked.
template <class Logit>
TD_SHARED Packed<Logit> loadAligned(const void* row, int vocab_size, uint32_t group) {
  constexpr int kVectors = Packed<Logit>::kWords / 4;
  constexpr uint32_t kMasked = Packed<Logit>::kMaskedWord;
  Packed<Logit> packed;
#pragma unroll
  for (int i = 0; i < kVectors; ++i) {
    uint4 vector{kMasked, kMasked, kMasked, kMasked};
    if (group * kPerLane < static_cast<uint32_t>(vocab_size)) {
      vector = loadCached(static_cast<const uint4*>(row) + group * kVectors + i);
    }
    memcpy(packed.words + 4 * i, &vector, sizeof vector);
  }
  return packed;
}

/// The same for fp32 rows at any address.
TD_SHARED Packed<float> loadSingly(const void* row, int vocab_size, int group) {
  const auto* words = static_cast<const uint32_t*>(row) + group * kPerLane;
  const int left = vocab_size - group * kPerLane;
  Packed<float> packed;
#pragma unroll
  for (int i = 0; i < kPerLane; ++i)
    packed.words[i] = i < left ? loadCached(words + i) : Packed<float>::kMaskedWord;
  return packed;
}

/// A whole group of halves from a row at any address: three words, and the two halves that they
/// leave. They are put in place only when they are used, so that the next loads need not wait.
template <class Half>
class Straddling {
 public:
  Straddling() = default;
  TD_SHARED Straddling(const void* row, int vocab_size, uint32_t group) {
    first_ = other_ = words_[0] = words_[1] = words_[2] = Packed<Half>::kMaskedWord;
    if (group >= static_cast<uint32_t>(vocab_size) / kPerLane) return;
    const auto* halves = static_cast<const uint16_t*>(row) + group * kPerLane;
    const auto* words = reinterpret_cast<const uint32_t*>(halves + (isOdd(row) ? 1 : 2));
    first_ = loadCached(halves);
    other_ = loadCached(halves + (isOdd(row) ? kPerLane - 1 : 1));
#pragma unroll
    for (int i = 0; i < 3; ++i) words_[i] = loadCached(words + i);
  }

  TD_SHARED Packed<Half> inPlace(const void* row) const {
    const uint32_t selector = isOdd(row) ? 0x5432 : 0x3210;
    return {{__byte_perm(first_, isOdd(row) ? words_[0] : other_, 0x5410),
             __byte_perm(words_[0], words_[1], selector),
             __byte_perm(words_[1], words_[2], selector),
             __byte_perm(words_[2], other_, selector)}};
  }

  /// The tokens after the row's last whole group.
  TD_SHARED static Packed<Half> loadRest(const void* row, uint32_t vocab_size) {
    constexpr uint32_t kMasked = Packed<Half>::kMaskedWord;
    Packed<Half> rest{{kMasked, kMasked, kMasked, kMasked}};
    TD_FOR (uint32_t end = vocab_size; end % kPerLane != 0; --end) {
#pragma unroll
      for (int i = 3; i > 0; --i)
        rest.words[i] = __byte_perm(rest.words[i - 1], rest.words[i], 0x5432);
      rest.words[0] = rest.words[0] << 16 | loadCached(static_cast<const uint16_t*>(row) + end - 1);
    }
    return rest;
  }

 private:
  TD_SHARED static bool isOdd(const void* row) { return reinterpret_cast<uintptr_t>(row) % 4 != 0; }

  uint32_t first_;
  uint32_t other_;
  uint32_t words_[3];
};

constexpr bool fitsAlignedLoads(uintptr_t address, int64_t pitch) {
  return address % sizeof(uint4) == 0 && pitch % kPerLane == 0;
}

inline bool fitsAlignedLoads(const LogitRows& logits) {
  return fitsAlignedLoads(reinterpret_cast<uintptr_t>(logits.values.data), logits.pitch);
}

}  // namespace tokendraw::kernels::cuda
