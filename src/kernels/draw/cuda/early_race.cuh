// A shortcut for rows with nothing but a temperature. While a warp waits for memory, it works out
// the clocks of its first tile, and then races that tile straight from its registers. In a wide
// cluster the first tiles are the row's start, where the winner mostly is; if no other tile's bound
// comes near it, the row needs no second look.
//
// The row's top is not known yet, so scores here are in the units of logits: z - T ln(clock).
#pragma once

#include "kernels/draw/cuda/tiles.cuh"

namespace tokendraw::kernels::cuda {

TD_SHARED bool racesEarly(Needs needs, int tiles) {
  return needs.only(Needs::kTileClocks) && 8 * clusterSize() * kWarps >= tiles;
}

class EarlyRace {
 public:
  /// `own_clock` is that of the warp's l-th tile in lane l.
  TD_SHARED EarlyRace(int first_tile, RoughTileClock own_clock)
      : first_(firstTokenOfLane(first_tile)),
        per_log2_(workspace().plan.sampling.temperature * static_cast<float>(-kLn2)) {
    const Clocks& clocks = workspace().plan.clocks;
    const PhiloxWords random[] = {clocks.tokenWords(first_), clocks.tokenWords(first_ + 4)};
    const RoughTileClock first_clock{__shfl_sync(kAllLanes, own_clock.bits, 0)};
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      log2_clocks_.at[i] = roughLog2(first_clock.of(first_ + i, random[i / 4].words[i % 4]));
    }
    own_log2_clock_ = roughLog2(own_clock.earliest());
  }

  TD_SHARED void enterFirstTile(const Values& values) {
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      const float score = fmaf(per_log2_, log2_clocks_.at[i], values.at[i]);
      report_.rival = maxOrNan(report_.rival, fminf(report_.score, score));
      report_.token = score > report_.score ? first_ + i : report_.token;
      report_.score = maxOrNan(report_.score, score);
    }
  }

  /// The warp's leader, and a score that none of its other tokens beats, given the maximum of the
  /// warp's l-th tile in lane l. Returns whether this lane holds them.
  TD_SHARED bool finish(float own_maximum, WarpReport& report) const {
    const float best = warpMaximum(report_.score);
    const bool leads =
        laneIndex() == highestBit(__ballot_sync(kAllLanes, report_.score == best) | 1);
    const float bound =
        laneIndex() > 0 ? fmaf(per_log2_, own_log2_clock_, own_maximum) : -kInfinity;
    report = {0, report_.token, best,
              warpMaximum(maxOrNan(bound, leads ? report_.rival : report_.score))};
    return leads;
  }

  /// From all warps' reports: the row's token, or -1 if they do not settle it. An invalid logit
  /// makes some score NaN or +inf, which settles nothing.
  TD_SHARED static int winner(float temperature) {
    WarpReport own{0, 0, -kInfinity, -kInfinity};
#pragma unroll
    for (int base = 0; base < kMaxClusterSize * kWarps; base += kLanes) {
      const int i = base + laneIndex();
      if (i >= clusterSize() * kWarps) continue;
      const WarpReport other = workspace().reports[i];
      own.rival = maxOrNan(maxOrNan(own.rival, other.rival), fminf(own.score, other.score));
      own.token = other.score > own.score ? other.token : own.token;
      own.score = maxOrNan(own.score, other.score);
    }
    const float best = warpMaximum(own.score);
    const float needed = best - fmaf(fabsf(best), 0x1p-21F, temperature * kScoreMargin);
    const uint32_t near = __ballot_sync(kAllLanes, !(own.score < needed));
    const bool settled = __popc(near) == 1 && __all_sync(kAllLanes, own.rival < needed);
    return settled ? __shfl_sync(kAllLanes, own.token, highestBit(near)) : -1;
  }

 private:
  int first_;
  float per_log2_;
  Values log2_clocks_;
  float own_log2_clock_;
  WarpReport report_{0, 0, -kInfinity, -kInfinity};
};

}  // namespace tokendraw::kernels::cuda
