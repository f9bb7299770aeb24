// Reading tiles. A warp takes a tile, and each lane eight tokens in a row.
#pragma once

#include <cuda_bf16.h>

#include <type_traits>

#include "kernels/draw/cuda/workspace.cuh"

namespace tokendraw::kernels::cuda {

inline constexpr int kPerLane = kTileSize / kLanes;

/// A tile number beyond every row. It reads as masked.
inline constexpr int kNoTile = tileCount(kMaxVocabSize);

TD_SHARED int firstTokenOfLane(int tile) { return tile * kTileSize + laneIndex() * kPerLane; }

TD_SHARED float maxOrNan(float a, float b) {
  float result;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}

/// NaN if any lane has NaN: the hardware's NaN is positive, so its key is the largest.
TD_SHARED float warpMaximum(float value) { return valueOfKey(WarpMax{}(keyOf(value))); }

struct Values {
  float at[kPerLane];

  /// `at[index]`, without the local memory that indexing would need.
  TD_SHARED float pick(int index) const {
    float value = at[0];
#pragma unroll
    for (int i = 1; i < kPerLane; ++i) value = index == i ? at[i] : value;
    return value;
  }

  TD_SHARED float maximum() const {
    return maxOrNan(maxOrNan(maxOrNan(at[0], at[1]), maxOrNan(at[2], at[3])),
                    maxOrNan(maxOrNan(at[4], at[5]), maxOrNan(at[6], at[7])));
  }
};

/// A lane's tokens as they are stored.
template <class Logit>
struct Packed {
  static constexpr bool kWide = std::is_same_v<Logit, float>;
  static constexpr bool kBrain = std::is_same_v<Logit, Bf16>;
  static constexpr int kWords = kWide ? kPerLane : kPerLane / 2;
  static constexpr uint32_t kMaskedWord = kWide ? 0xff800000 : kBrain ? 0xff80ff80 : 0xfc00fc00;

  uint32_t words[kWords];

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
      return maxOrNan(__low2float(pair), __high2float(pair));
    }
  }
};

template <class T, int kCount>
struct Several {
  T at[kCount];

  /// Takes the first and moves the rest up, so that a rolled loop needs no indexed registers.
  TD_SHARED T pop() {
    const T first = at[0];
#pragma unroll
    for (int i = 1; i < kCount; ++i) at[i - 1] = at[i];
    return first;
  }
};

template <class Logit>
TD_SHARED Packed<Logit> loadAligned(const Logit* row, int vocab_size, int first) {
  constexpr uint32_t kMasked = Packed<Logit>::kMaskedWord;
  Packed<Logit> packed;
#pragma unroll
  for (int i = 0; i < Packed<Logit>::kWords / 4; ++i) {
    uint4 vector{kMasked, kMasked, kMasked, kMasked};
    if (first < vocab_size) vector = __ldca(reinterpret_cast<const uint4*>(row + first) + i);
    memcpy(packed.words + 4 * i, &vector, sizeof vector);
  }
  return packed;
}

/// For rows at any address and for a lane that the row's end cuts. Reads nothing outside the row.
template <class Logit, int kCount>
__device__ __noinline__ Several<Packed<Logit>, kCount> loadAwkward(const Logit* row, int vocab_size,
                                                                   Several<int, kCount> firsts) {
  constexpr int kWords = Packed<Logit>::kWords;
  constexpr uint32_t kMasked = Packed<Logit>::kMaskedWord;
  constexpr bool kWide = Packed<Logit>::kWide;
  // Halves that start between two words are read as five words, with a half too many at each end.
  const int odd = kWide ? 0 : static_cast<int>(reinterpret_cast<uintptr_t>(row) / 2 % 2);
  const auto inside = [&](int first) {
    return first >= odd && first + kPerLane + odd <= vocab_size;
  };

  uint32_t words[kCount][kWords + 1];
#pragma unroll
  for (int n = 0; n < kCount; ++n) {
    const auto* from = reinterpret_cast<const uint32_t*>(row + firsts.at[n] - odd);
#pragma unroll
    for (int i = 0; i <= kWords; ++i) {
      words[n][i] = inside(firsts.at[n]) && i < kWords + odd ? __ldca(from + i) : kMasked;
    }
  }
  Several<Packed<Logit>, kCount> loaded;
#pragma unroll
  for (int n = 0; n < kCount; ++n) {
    const int first = firsts.at[n];
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      loaded.at[n].words[i] = __funnelshift_r(words[n][i], words[n][i + 1], 16 * odd);
    }
    if (inside(first) || first >= vocab_size) continue;
    using Bits = std::conditional_t<kWide, uint32_t, uint16_t>;
    const auto one = [&](int i) -> uint32_t {
      return first + i < vocab_size ? __ldca(reinterpret_cast<const Bits*>(row) + first + i)
                                    : static_cast<Bits>(kMasked);
    };
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      loaded.at[n].words[i] = kWide ? one(i) : one(2 * i) | one(2 * i + 1) << 16;
    }
  }
  return loaded;
}

/// Issues the loads for several tiles before any is used.
template <class Logit, int kCount>
TD_SHARED Several<Packed<Logit>, kCount> loadTiles(const void* data, int vocab_size,
                                                   const Several<int, kCount>& tiles) {
  const auto* row = static_cast<const Logit*>(data);
  const int cut_lane = vocab_size % kPerLane == 0 ? -1 : vocab_size / kPerLane * kPerLane;
  bool awkward = reinterpret_cast<uintptr_t>(row) % sizeof(uint4) != 0;
  Several<int, kCount> firsts;
#pragma unroll
  for (int n = 0; n < kCount; ++n) {
    firsts.at[n] = firstTokenOfLane(tiles.at[n]);
    awkward |= firsts.at[n] == cut_lane;
  }
  if (awkward) return loadAwkward(row, vocab_size, firsts);
  Several<Packed<Logit>, kCount> loaded;
#pragma unroll
  for (int n = 0; n < kCount; ++n) loaded.at[n] = loadAligned(row, vocab_size, firsts.at[n]);
  return loaded;
}

template <class Logit>
TD_SHARED Values loadValues(const void* data, int vocab_size, int tile) {
  return loadTiles<Logit, 1>(data, vocab_size, {tile}).at[0].unpack();
}

}  // namespace tokendraw::kernels::cuda
