// A shortcut for rows with nothing but a temperature, which then need no second look. A warp races
// its first tile while it waits for memory, and a later one only if that could beat the best score
// that the cluster has so far.
//
// The row's top is not known yet, so scores here are in the units of logits: z - T ln(clock).
#pragma once

#include "kernels/draw/cuda/group.cuh"

namespace tokendraw::kernels::cuda {

TD_SHARED bool racesEarly(Needs needs) { return needs.only(Needs::kTileClocks); }

/// A score under this surely loses to `best`.
TD_SHARED float neededNear(float best, float temperature) {
  return best - fmaf(fabsf(best), 0x1p-21F, temperature * kScoreMargin);
}

template <class Reader>
class EarlyRace {
 public:
  TD_SHARED explicit EarlyRace(const Reader& reader)
      : reader_(reader), temperature_(workspace().plan.sampling.temperature) {}

  /// In a flat row the winner nearly always has its tile's earliest clock. So the best score among
  /// those tokens, one for each lane, rules out most tiles.
  TD_SHARED void scout(int own_tile, RoughTileClock own_clock) {
    const int token = own_tile * kTileSize + static_cast<int>(own_clock.bits % kTileSize);
    scouted_clock_ = token < reader_.row().vocab_size ? own_clock.earliest() : kInfinity;
    const auto* logits = static_cast<const typename Reader::Logit*>(reader_.row().logits);
    scouted_ = logits[smaller(token, reader_.row().vocab_size - 1)];
  }

  /// Races the tile of one lane.
  TD_SHARED void enter(int own_tile, RoughTileClock own_clock, int lane) {
    const int group = groupOfLane(__shfl_sync(kAllLanes, own_tile, lane));
    const RoughTileClock tile_clock{__shfl_sync(kAllLanes, own_clock.bits, lane)};
    const auto loaded = reader_.template load<1>({group});
    const int first = group * kPerLane;
    const Values clocks = clocksOfGroup(workspace().plan.clocks, tile_clock, first);
    const Values values = reader_.valuesOf(loaded, {group}).at[0];
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      const float score = scoreOf(values.at[i], clocks.at[i]);
      own_.rival = maxOrNan(own_.rival, fminf(own_.score, score));
      own_.token = score > own_.score ? first + i : own_.token;
      own_.score = maxOrNan(own_.score, score);
    }
    share();
  }

  /// Races those of the lanes' tiles that could still win, the most hopeful first.
  TD_SHARED void enterHopeful(int own_tile, RoughTileClock own_clock, float own_maximum) {
    float bound = scoreOf(own_maximum, own_clock.earliest());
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

  /// The warp's leader, and a score that none of its other tokens beats. Returns whether this lane
  /// holds them.
  TD_SHARED bool finish(WarpReport& report) const {
    const float best = warpMaximum(own_.score);
    const bool leads = laneIndex() == highestBit(__ballot_sync(kAllLanes, own_.score == best) | 1);
    report = {0, own_.token, best,
              warpMaximum(leads ? own_.rival : maxOrNan(own_.rival, own_.score))};
    return leads;
  }

 private:
  TD_SHARED float scoreOf(float value, float clock) const {
    return fmaf(temperature_ * static_cast<float>(-kLn2), roughLog2(clock), value);
  }

  /// The first block holds the cluster's best. It is only a hint: a tile that is left out still
  /// counts as a rival, by its bound.
  TD_SHARED void share() {
    own_key_ = WarpMax{}(keyOf(fmaxf(own_.score, scoreOf(widen(scouted_), scouted_clock_))));
    if (laneIndex() == 0)
      shared_key_ = atomicMax(&inBlock(workspace().best_score_key, 0), own_key_);
  }

  TD_SHARED float needed() const {
    const uint32_t key = larger(own_key_, __shfl_sync(kAllLanes, shared_key_, 0));
    return neededNear(valueOfKey(key), temperature_);
  }

  Reader reader_;
  float temperature_;
  typename Reader::Logit scouted_ = {};
  float scouted_clock_ = kInfinity;
  uint32_t own_key_ = 0;
  uint32_t shared_key_ = 0;  ///< In lane 0.
  WarpReport own_{0, 0, -kInfinity, -kInfinity};
};

/// From all warps' reports: the row's token, or -1 if they do not settle it. An invalid logit
/// makes some score NaN or +inf, which settles nothing.
TD_SHARED int earlyWinner(float temperature) {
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
  const float needed = neededNear(best, temperature);
  const uint32_t near = __ballot_sync(kAllLanes, !(own.score < needed));
  const bool settled = __popc(near) == 1 && __all_sync(kAllLanes, own.rival < needed);
  return settled ? __shfl_sync(kAllLanes, own.token, highestBit(near)) : -1;
}

}  // namespace tokendraw::kernels::cuda
