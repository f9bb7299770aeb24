// A shortcut for rows with nothing but a temperature, which then need no second look. A warp races
// its first tile while it waits for memory, and a later one only if that could beat the best score
// that the cluster has so far.
#pragma once

#include "kernels/draw/cuda/lead.cuh"

namespace tokendraw::kernels::cuda {

TD_SHARED bool racesEarly(Needs needs) { return needs.only(Needs::kTileClocks); }

template <class Reader>
class EarlyRace {
 public:
  TD_SHARED explicit EarlyRace(const Reader& reader)
      : reader_(reader), temperature_(workspace().plan.sampling.temperature) {}

  /// Races the tile of one lane.
  TD_SHARED void enter(int own_tile, RoughTileClock own_clock, int lane) {
    const int group = groupOfLane(__shfl_sync(kAllLanes, own_tile, lane));
    const RoughTileClock tile_clock{__shfl_sync(kAllLanes, own_clock.bits, lane)};
    const auto loaded = reader_.template load<1>({group});
    const int first = group * kPerLane;
    const Values clocks = clocksOfGroup(workspace().plan.clocks, tile_clock, first);
    enterGroup(reader_.valuesOf(loaded, {group}).at[0], clocks, first, Meeting{own_, temperature_});
    share();
  }

  /// Races those of the lanes' tiles that could still win, the most hopeful first.
  TD_SHARED void enterHopeful(int own_tile, RoughTileClock own_clock, float own_maximum) {
    float bound = earlyScore(own_maximum, own_clock.earliest(), temperature_);
    if (__any_sync(kAllLanes, bound >= needed())) share();
#pragma unroll 1
    while (true) {
      const float highest = warpMaximum(bound);
      if (!(highest >= needed()) || highest == -kInfinity) break;
      const int lane = highestBit(__ballot_sync(kAllLanes, bound == highest));
      enter(own_tile, own_clock, lane);
      if (laneIndex() == lane) bound = -kInfinity;
    }
    own_.rival = maxOrNan(own_.rival, bound);
  }

  /// Returns whether this lane holds the warp's report.
  TD_SHARED bool finish(WarpReport& report) const {
    report = own_;
    return leadWarp(report);
  }

 private:
  /// The first block holds the cluster's best. It is only a hint: a tile that is left out still
  /// counts as a rival, by its bound. That block leaves last.
  TD_SHARED void share() {
    own_key_ = WarpMax{}(keyOf(own_.score));
    if (laneIndex() == 0)
      shared_key_ = atomicMax(&inBlock(workspace().best_score_key, 0), own_key_);
  }

  TD_SHARED float needed() const {
    const uint32_t key = larger(own_key_, __shfl_sync(kAllLanes, shared_key_, 0));
    return neededNear(valueOfKey(key), temperature_);
  }

  Reader reader_;
  float temperature_;
  uint32_t own_key_ = 0;
  uint32_t shared_key_ = 0;  ///< In lane 0.
  WarpReport own_ = kNoLead;
};

/// From all warps' reports: the row's token, or -1.
TD_SHARED int earlyWinner(float temperature) {
  return settledToken(meetReports(workspace().reports, clusterSize() * kWarps), temperature);
}

}  // namespace tokendraw::kernels::cuda
