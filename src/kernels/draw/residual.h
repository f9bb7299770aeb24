// Rejection sampling: whether a draft stands, and what is left to draw from if it does not.
#pragma once

#include "kernels/draw/clocks.h"
#include "kernels/draw/weights.h"
#include "kernels/numbers.h"

namespace tokendraw::kernels {

/// What a row of logits was really drawn from. Its mass is 0 if it could not be drawn from.
struct Distribution {
  Scale scale = {};
  Rank floor = 0;
  Mass mass = 0;

  TD_SHARED float weight(float value, int32_t token) const {
    return Threshold(floor).admits(value, token) ? scale.unroundedWeight(value) : 0;
  }
};

/// The drafter's side of one position.
struct Proposal {
  Floats logits = {};
  Distribution distribution = {};
};

/// A token's value in a race, and the log2 of its weight. `Unchanged` and `Residual` make these.
struct Entrant {
  float value;
  float log2_weight;
};

struct Unchanged {
  static constexpr float kLeastWinner = kLeastWinningScore;
  Scale scale;

  TD_SHARED static float temperature(float of_row) { return of_row; }
  TD_SHARED Entrant operator()(float value, int32_t /*token*/) const {
    return {value, scale.log2Weight(value)};
  }
};

/// max(p - q, 0), in the units of p's weights. It never exceeds p, so p's tiles bound its race.
class Residual {
 public:
  static constexpr float kLeastWinner = -kLargestFloat;

  TD_SHARED Residual(const Distribution& target, const Proposal& proposal)
      : target_(target),
        proposal_(proposal),
        mass_ratio_(static_cast<float>(target.mass) /
                    static_cast<float>(proposal.distribution.mass)) {}

  TD_SHARED bool accepts(float value, int32_t token, double uniform) const {
    return uniform * proposed(token) < target_.weight(value, token);
  }

  TD_SHARED static float temperature(float /*of_row*/) { return 1; }

  TD_SHARED Entrant operator()(float value, int32_t token) const {
    const float kept = target_.weight(value, token);
    const float excess = kept > 0 ? kept - proposed(token) : 0;
    const float logarithm =
        excess >= 1 ? naturalLog(excess * (1.0F / (Mass{1} << kMassBits))) : -kInfinity;
    return {logarithm, logarithm * static_cast<float>(1 / kLn2)};
  }

 private:
  TD_SHARED float proposed(int32_t token) const {
    return proposal_.distribution.weight(readLogit(proposal_.logits[token]), token) * mass_ratio_;
  }

  Distribution target_;
  Proposal proposal_;
  float mass_ratio_;
};

}  // namespace tokendraw::kernels
