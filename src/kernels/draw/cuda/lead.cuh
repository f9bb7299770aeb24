// A race that is run before the row's top is known, so that scores are in the units of logits:
// z - T ln(clock). It settles all but close calls.
#pragma once

#include "kernels/draw/cuda/group.cuh"

namespace tokendraw::kernels::cuda {

TD_SHARED float earlyScore(float value, float clock, float temperature) {
  return fmaf(temperature * static_cast<float>(-kLn2), roughLog2(clock), value);
}

/// A score under this surely loses to `best`.
TD_SHARED float neededNear(float best, float temperature) {
  return best -
         fmaf(fabsf(best), 0x1p-21F, temperature * (static_cast<float>(kLn2) * kScoreMargin));
}

inline constexpr WarpReport kNoLead{0, 0, -kInfinity, -kInfinity};

TD_SHARED void meet(WarpReport& own, int token, float score) {
  own.rival = maxOrNan(own.rival, fminf(own.score, score));
  own.token = score > own.score ? token : own.token;
  own.score = maxOrNan(own.score, score);
}

/// Enters tokens into a report.
struct Meeting {
  WarpReport& own;
  float temperature;

  TD_SHARED void operator()(float value, float clock, int token) const {
    meet(own, token, earlyScore(value, clock, temperature));
  }
};

template <class Enter>
TD_SHARED void enterGroup(const Values& values, const Values& clocks, int first, Enter enter) {
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) enter(values.at[i], clocks.at[i], first + i);
}

/// The lanes share out the first `count` reports.
template <int kMost>
TD_SHARED WarpReport meetReports(const WarpReport (&reports)[kMost], int count) {
  WarpReport own = kNoLead;
#pragma unroll
  for (int base = 0; base < kMost; base += kLanes) {
    const int i = base + laneIndex();
    if (i >= count) continue;
    const WarpReport other = reports[i];
    own.rival = maxOrNan(own.rival, other.rival);
    meet(own, other.token, other.score);
  }
  return own;
}

/// Turns one lane's report into the warp's: its leader, and a score that none of its other tokens
/// beats. Returns whether this is that lane.
TD_SHARED bool leadWarp(WarpReport& own) {
  const float best = warpMaximum(own.score);
  const bool leads = laneIndex() == highestBit(__ballot_sync(kAllLanes, own.score == best) | 1);
  own = {0, own.token, best, warpMaximum(leads ? own.rival : maxOrNan(own.rival, own.score))};
  return leads;
}

/// From the lanes' reports: the row's token, or -1 if they do not settle it. An invalid logit
/// makes some score NaN or +inf, which settles nothing.
TD_SHARED int settledToken(const WarpReport& own, float temperature) {
  const float needed = neededNear(warpMaximum(own.score), temperature);
  const uint32_t near = __ballot_sync(kAllLanes, !(own.score < needed));
  const bool settled = __popc(near) == 1 && __all_sync(kAllLanes, own.rival < needed);
  return settled ? __shfl_sync(kAllLanes, own.token, highestBit(near)) : -1;
}

}  // namespace tokendraw::kernels::cuda
