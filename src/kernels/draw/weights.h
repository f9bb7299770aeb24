// Probability mass as integers, so that sums depend on neither order nor back end.
#pragma once

#include "kernels/draw/logarithm.h"
#include "kernels/draw/order.h"

namespace tokendraw::kernels {

/// Mass relative to the row's best token, which has `1 << kMassBits`.
using Mass = uint64_t;
inline constexpr int kMassBits = 40;
inline constexpr int kTileMassBits = 24;

/// 2^(x + kShift) for x <= 0, within a relative 3e-7, exact at 0, and negligible below -64.
template <int kShift>
TD_SHARED float exp2Shifted(float x) {
  // Adding this leaves round(x) + kShift in the low bits.
  constexpr float kRounder = 0x1.8p23F + kShift;
  x = atLeast(x, -64.0F);
  const float rounded = x + kRounder;
  const float fraction = x - (rounded - kRounder);
  // A minimax fit of 2^fraction on [-1/2, 1/2].
  float power = 0x1.5bba1ap-10F;
  power = fmaf(power, fraction, 0x1.3cea88p-7F);
  power = fmaf(power, fraction, 0x1.c6b752p-5F);
  power = fmaf(power, fraction, 0x1.ebf9bcp-3F);
  power = fmaf(power, fraction, 0x1.62e42ap-1F);
  power = fmaf(power, fraction, 1.0F);
  return floatFromBits(bitsOf(power) + (bitsOf(rounded) << 23));
}

/// What the streaming pass leaves of a tile.
struct alignas(8) TileSummary {
  /// NaN if the tile holds a NaN, and possibly if it holds +inf.
  float maximum;
  /// The sum of `Scale::tileWeight`, modulo 2^32: a tile of equal values wraps to 0.
  uint32_t mass;
};

/// Turns values into weights relative to `top`, at one temperature.
struct Scale {
  float top;
  float factor;

  static constexpr float factorFor(float temperature) {
    return static_cast<float>(2 / kLn2) / temperature;
  }

  /// Halving first keeps the difference finite.
  TD_SHARED float log2Weight(float value) const { return fmaf(value, 0.5F, -0.5F * top) * factor; }

  /// The inverse, for screening.
  TD_SHARED float valueAt(float log2_weight) const {
    return 2 * (0.5F * top + log2_weight * roughReciprocal(factor));
  }

  /// For a scale whose top is the tile's maximum.
  TD_SHARED uint32_t tileWeight(float value) const {
    return nearestUint32(exp2Shifted<kTileMassBits>(log2Weight(value)));
  }

  TD_SHARED float unroundedWeight(float value) const {
    return exp2Shifted<kMassBits>(log2Weight(value));
  }

  TD_SHARED Mass weight(float value) const { return nearestUint64(unroundedWeight(value)); }

  /// A masked tile's `mass` may hold anything: its weight makes it nothing.
  TD_SHARED Mass massOf(TileSummary tile) const {
    const float sum = tile.mass == 0 ? 0x1p32F : static_cast<float>(tile.mass);
    return nearestUint64(sum * exp2Shifted<kMassBits - kTileMassBits>(log2Weight(tile.maximum)));
  }
};

/// Top-p keeps a token while the mass before it is below this.
TD_SHARED Mass nucleusGoal(float top_p, Mass total) {
  if (top_p >= 1) return ~Mass{0};
  return static_cast<Mass>(ceil(top_p * static_cast<double>(total)));
}

/// Log-probabilities under the distribution of one total mass.
class Normalizer {
 public:
  TD_SHARED Normalizer(Scale scale, Mass total)
      : natural_{scale.top, scale.factor * static_cast<float>(kLn2)},
        log_total_(naturalLog(static_cast<float>(total) * (1.0F / (Mass{1} << kMassBits)))) {
    static_assert(Scale::factorFor(1) * static_cast<float>(kLn2) == 2,
                  "a temperature of 1 is exact");
  }

  TD_SHARED float logprob(float value) const { return natural_.log2Weight(value) - log_total_; }
  TD_SHARED float logTotal() const { return log_total_; }

 private:
  Scale natural_;  ///< In natural logarithms.
  float log_total_;
};

/// How many tokens a set has, and their mass.
struct Tally {
  int32_t count;
  Mass mass;
};

/// A prefix of the order.
struct Cut {
  Rank floor;
  Tally tally;
};

}  // namespace tokendraw::kernels
