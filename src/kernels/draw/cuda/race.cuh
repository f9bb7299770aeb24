// The race, over a row's tiles or over its list.
#pragma once

#include "kernels/draw/cuda/look.cuh"

namespace tokendraw::kernels::cuda {

TD_SHARED void computeTileClocks() {
  const Clocks clocks = workspace().plan.clocks;
  RoughTileClock* tile_clocks = workspace().clocks();
  forOwnTiles([&](int tile) { tile_clocks[tile] = clocks.roughTile(tile); });
}

TD_SHARED void enter(Contender& best, Contender other) {
  best.meet(other, workspace().plan.clocks, workspace().plan.sampling.temperature);
}

TD_SHARED float blockMaximum(float value) { return valueOfKey(blockMax(keyOf(value))); }

/// The winner among the threads' contenders, whose highest score is `top_score`.
TD_SHARED Rank settle(Contender own, float top_score) {
  const bool finalist = own.score >= top_score - kScoreMargin;
  const Rank highest = blockMax(finalist ? own.rank : kNoToken);
  if (__syncthreads_count(finalist ? 1 : 0) == 1) return highest;

  // Too close to call: a tournament, which meets each finalist once.
  const RowPlan& plan = workspace().plan;
  Rank champion = highest;
  for (bool standing = finalist;;) {
    standing = standing && own.rank != champion &&
               winsExactly(own.rank, champion, plan.clocks, plan.sampling.temperature);
    const Rank challenger = blockMax(standing ? own.rank : kNoToken);
    if (challenger == kNoToken) return champion;
    champion = challenger;
  }
}

template <class Reader>
__device__ __noinline__ Rank raceFrom(Rank floor, Scale scale) {
  Workspace& space = workspace();
  const Threshold threshold(floor);
  const TileSummary* summaries = space.summaries(View::kProcessed);
  const RoughTileClock* tile_clocks = space.clocks();
  const auto bound = [&](int tile) {
    const float maximum = summaries[tile].maximum;
    const float score = roughScore(scale.log2Weight(maximum), tile_clocks[tile].earliest());
    return threshold.reaches(maximum, tile) ? score : -kInfinity;
  };

  Contender own;
  float to_beat = kLeastWinningScore;
  const auto visit = [&](int tile, const Values& values) {
    const int first = firstTokenOfLane(tile);
    const RoughTileClock tile_clock = tile_clocks[tile];
    const PhiloxWords random[] = {space.plan.clocks.tokenWords(first),
                                  space.plan.clocks.tokenWords(first + 4)};
    Values scores;
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      const float clock = tile_clock.of(first + i, random[i / 4].words[i % 4]);
      const float score = roughScore(scale.log2Weight(values.at[i]), clock);
      scores.at[i] = threshold.admits(values.at[i], first + i) ? score : -kInfinity;
    }
    const float lane_score = scores.maximum();
    to_beat = fmaxf(to_beat, warpMaximum(lane_score));
    if (lane_score < to_beat - kScoreMargin) return;
    uint32_t close = 0;
#pragma unroll
    for (int i = 0; i < kPerLane; ++i)
      close |= scores.at[i] >= to_beat - kScoreMargin ? 1U << i : 0;
    for (; close != 0; close &= close - 1) {
      const int at = __ffs(static_cast<int>(close)) - 1;
      enter(own, {rankOf(values.pick(at), first + at), scores.pick(at)});
    }
  };

  // Each warp's most promising tile goes first. The score it sets dismisses most others unseen.
  constexpr uint32_t kTileBits = kNoTile - 1;
  uint32_t promise = 0;
  forOwnTiles(
      [&](int tile) { promise = larger(promise, (keyOf(bound(tile)) & ~kTileBits) | tile); });
  const auto lead_tile = static_cast<int>(WarpMax{}(promise)&kTileBits);
#pragma unroll 1
  for (int round = 0; round < 2; ++round) {
    const float needed = to_beat - kScoreMargin;
    lookAtTiles<Reader>(
        View::kProcessed, false,
        [&](int tile) { return (tile == lead_tile) == (round == 0) && bound(tile) >= needed; },
        visit);
    to_beat = blockMaximum(to_beat);
  }
  return settle(own, to_beat);
}

inline __device__ __noinline__ Rank raceList(int count, Scale scale) {
  const Workspace& space = workspace();
  if (count == 1) return space.list[0];
  Contender own;
#pragma unroll 1
  for (int i = threadIndex(); i < count; i += kThreads) {
    const Rank rank = space.list[i];
    const float clock = space.plan.clocks.rough(tokenOf(rank));
    const float score = roughScore(scale.log2Weight(valueOf(rank)), clock);
    if (score >= kLeastWinningScore) enter(own, {rank, score});
  }
  return settle(own, blockMaximum(own.score));
}

}  // namespace tokendraw::kernels::cuda
