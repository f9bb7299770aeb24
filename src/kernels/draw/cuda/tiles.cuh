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

TD_SHARED float blockMaximum(float value) { return valueOfKey(blockMax(keyOf(value))); }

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
struct Packed {
  static constexpr bool kWide = std::is_same_v<Logit, float>;
  static constexpr bool kBrain = std::is_same_v<Logit, Bf16>;
  static constexpr int kWords = kWide ? kPerLane : kPerLane / 2;
  static constexpr uint32_t kMaskedWord = kWide ? 0xff800000 : kBrain ? 0xff80ff80 : 0xfc00fc00;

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

/// The same for rows at any address. Reads nothing outside the row.
template <class Logit, int kCount>
TD_SHARED Several<Packed<Logit>, kCount> loadUnaligned(const void* data, int vocab_size,
                                                       Several<int, kCount> groups) {
  constexpr int kWords = Packed<Logit>::kWords;
  constexpr bool kWide = Packed<Logit>::kWide;
  constexpr int kPerWord = kPerLane / kWords;
  constexpr uint32_t kMasked = Packed<Logit>::kMaskedWord;
  // Halves that start between two words are read as five words, with a half too many at each end.
  const int odd = kWide ? 0 : static_cast<int>(reinterpret_cast<uintptr_t>(data) / 2 % 2);
  const auto* halves = static_cast<const uint16_t*>(data);
  const auto* row = reinterpret_cast<const uint32_t*>(halves - odd);
  // The words that hold a token at an end of the row, and a half outside it.
  const uint32_t head = kWide ? kMasked : uint32_t{loadCached(halves)} << 16;
  const uint32_t tail =
      kWide ? kMasked : loadCached(halves + vocab_size - 1) | (kMasked & 0xffff0000);
  const int whole_end = (vocab_size + odd) / kPerWord;
  const int tail_at = (vocab_size + odd) % kPerWord != 0 ? whole_end : -1;

  uint32_t words[kCount][kWords + 1];
#pragma unroll
  for (int n = 0; n < kCount; ++n) {
#pragma unroll
    for (int i = 0; i < kWords + (kWide ? 0 : 1); ++i) {
      const int at = groups.at[n] * kWords + i;
      words[n][i] = (i > 0 || at >= odd) && at < whole_end ? loadCached(row + at) : kMasked;
    }
  }
  Several<Packed<Logit>, kCount> loaded;
#pragma unroll
  for (int n = 0; n < kCount; ++n) {
    const int first = groups.at[n] * kWords;
    const auto word = [&](int i) {
      return first + i == tail_at ? tail : i == 0 && first < odd ? head : words[n][i];
    };
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      if constexpr (kWide) {
        loaded.at[n].words[i] = words[n][i];
      } else {
        loaded.at[n].words[i] = __funnelshift_r(word(i), word(i + 1), 16 * odd);
      }
    }
  }
  return loaded;
}

constexpr bool fitsAlignedLoads(uintptr_t address, int64_t pitch) {
  return address % sizeof(uint4) == 0 && pitch % kPerLane == 0;
}

}  // namespace tokendraw::kernels::cuda
