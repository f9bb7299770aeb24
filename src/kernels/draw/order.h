// The one order of tokens: by value, highest first, and equal values to the lower id.
#pragma once

#include "kernels/portable.h"

namespace tokendraw::kernels {

inline constexpr int32_t kTileSize = 256;

constexpr int32_t tileCount(int32_t vocab_size) { return divideUp(vocab_size, kTileSize); }

constexpr int32_t tileOf(uint32_t token) { return static_cast<int32_t>(token / kTileSize); }

/// A logit as the rules see it: -FLT_MAX masks a token, as -inf does.
TD_SHARED float readLogit(float x) { return x == -kLargestFloat ? -kInfinity : x; }

/// An integer that orders as `value` does. Adding zero makes -0 equal to +0.
TD_SHARED uint32_t keyOf(float value) {
  const uint32_t bits = bitsOf(value + 0.0F);
  return bits ^ (static_cast<uint32_t>(static_cast<int32_t>(bits) >> 31) | 0x80000000U);
}

TD_SHARED float valueOfKey(uint32_t key) {
  return floatFromBits(key ^
                       (static_cast<uint32_t>(static_cast<int32_t>(~key) >> 31) | 0x80000000U));
}

/// A token and its value in one integer; the larger rank comes first. Every filter keeps a prefix
/// of this order, so a kept set is a floor: the tokens of that rank or more.
using Rank = uint64_t;

TD_SHARED Rank rankOf(float value, int32_t token) {
  return Rank{keyOf(value)} << 32 | ~static_cast<uint32_t>(token);
}
TD_SHARED float valueOf(Rank rank) { return valueOfKey(static_cast<uint32_t>(rank >> 32)); }
TD_SHARED int32_t tokenOf(Rank rank) { return static_cast<int32_t>(~static_cast<uint32_t>(rank)); }

/// No token has this rank.
inline constexpr Rank kNoToken = 0;

/// The floor that admits every token of at least `value` that is not masked.
TD_SHARED Rank floorAt(float value) { return Rank{keyOf(larger(value, -kLargestFloat))} << 32; }

/// `floorAt(-kLargestFloat)`: all tokens that are not masked.
inline constexpr Rank kUnmasked = Rank{0x00800000} << 32;

/// A floor taken apart, to test tokens without building their ranks.
class Threshold {
 public:
  TD_SHARED explicit Threshold(Rank floor)
      : value_(valueOf(floor)), last_tie_(~static_cast<uint32_t>(floor)) {}

  TD_SHARED bool admits(float value, int32_t token) const {
    return static_cast<bool>(static_cast<int>(value > value_) |
                             (static_cast<int>(value == value_) &
                              static_cast<int>(static_cast<uint32_t>(token) <= last_tie_)));
  }

  /// Whether a tile with this maximum may hold an admitted token.
  TD_SHARED bool reaches(float maximum, int32_t tile) const {
    return admits(maximum, tile * kTileSize);
  }

 private:
  float value_;
  uint32_t last_tie_;
};

}  // namespace tokendraw::kernels
