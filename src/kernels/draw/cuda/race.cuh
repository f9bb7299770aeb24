// The race, over a row's tiles or over its list.
#pragma once

#include "kernels/draw/cuda/look.cuh"

namespace tokendraw::kernels::cuda {

/// The tokens of the sorted list.
struct ListedField {
  Scale scale;

  TD_SHARED static Rank rankAt(int i) { return workspace().list[i]; }
  TD_SHARED float scoreAt(int i) const {
    const Rank rank = rankAt(i);
    return roughScore(scale.log2Weight(valueOf(rank)),
                      workspace().plan.clocks.rough(tokenOf(rank)));
  }
};

/// The gathered tokens, of which those that reach a floor take part.
struct GatheredField {
  Scale scale;
  Threshold threshold;
  const RoughTileClock* tile_clocks;

  TD_SHARED static Rank rankAt(int i) {
    const Gathered entry = workspace().gathered[i];
    return rankOf(entry.value, entry.token);
  }
  TD_SHARED float scoreOf(float value, int token) const {
    const uint32_t word = workspace().plan.clocks.tokenWord(token);
    const float clock = tile_clocks[tileOf(token)].of(token, word);
    return threshold.admits(value, token) ? roughScore(scale.log2Weight(value), clock) : -kInfinity;
  }
  TD_SHARED float scoreAt(int i) const {
    const Gathered entry = workspace().gathered[i];
    return scoreOf(entry.value, entry.token);
  }
};

struct Leader {
  Rank rank;  ///< `kNoToken` if another's score is too close to tell.
  float score;
};

/// The leader by rough scores among a field's first `count`.
template <class Field>
TD_SHARED Leader raceRoughly(Field field, int count) {
  // A score in fixed point above its index makes one word, so one reduction finds the leader.
  constexpr int kIndexBits = 12;
  constexpr float kSteps = 0x1p14F;
  constexpr float kOffset = 8;
  constexpr auto kMargin = static_cast<uint32_t>(kScoreMargin * kSteps) + 1;
  static_assert(kGatherCapacity == 1 << kIndexBits && kLeastWinningScore + kOffset > 1);
  uint32_t first = 0;
  uint32_t second = 0;
#pragma unroll 1
  for (int i = threadIndex(); i < count; i += kThreads) {
    const uint32_t steps = nearestUint32(fmaf(field.scoreAt(i), kSteps, kOffset * kSteps));
    const uint32_t entry = smaller(steps, ~0U >> kIndexBits) << kIndexBits | i;
    second = larger(second, smaller(first, entry));
    first = larger(first, entry);
  }
  __shared__ uint32_t by_warp[kWarps];
  const uint32_t leader = WarpMax{}(shareAmongWarps(WarpMax{}(first), by_warp));
  const Rank rank = Field::rankAt(static_cast<int>(leader % kGatherCapacity));
  // Indices differ between a team's blocks, so they must not decide this.
  const uint32_t rival = first == leader ? second : first;
  const bool close = BlockWorkers::any((rival >> kIndexBits) + kMargin >= leader >> kIndexBits);
  return {close ? kNoToken : rank, static_cast<float>(leader >> kIndexBits) / kSteps - kOffset};
}

/// The winner among `champion` and a field's first `count`.
template <class Field>
__device__ __noinline__ Rank raceExactly(Field field, int count, Rank champion) {
  const RowPlan& plan = workspace().plan;
  const float temperature = plan.sampling.temperature;
  Contender own;
  for (int i = threadIndex(); i < count; i += kThreads) {
    const Contender other{Field::rankAt(i), field.scoreAt(i)};
    if (other.score >= kLeastWinningScore) own.meet(other, plan.clocks, temperature);
  }
  const float top_score = blockMaximum(own.score);
  for (bool standing = own.rank != kNoToken && own.score >= top_score - kScoreMargin;;) {
    standing = standing && winsExactly(own.rank, champion, plan.clocks, temperature);
    const Rank challenger = blockMax(standing ? own.rank : kNoToken);
    if (challenger == kNoToken) return champion;
    champion = challenger;
  }
}

/// The race over the tokens of a floor. Given a score to reach, it gathers the tokens that their
/// tile's earliest clock would carry that far, and only those get clocks of their own.
template <class Reader>
class TileRace {
 public:
  TD_SHARED TileRace(const Reader& reader, Rank floor, Scale scale)
      : reader_(reader),
        lowest_(valueOf(floor)),
        field_{scale, Threshold(floor), workspace().clocks(reader_.row().tiles)} {}

  /// Gives up, with `kNoToken`, on a close race or too many hopefuls.
  TD_SHARED Rank runQuickly() const {
    constexpr float kRetreat = 1;
    for (float needed = guessScore();;) {
      const int count = gatherHopefuls(needed, [](int) { return true; });
      if (count > kGatherCapacity) return kNoToken;
      const Leader leader = raceRoughly(field_, count);
      if (leader.score >= needed + kSlack || needed < kLeastWinningScore - kRetreat)
        return leader.rank;
      needed = fmaxf(leader.score - 2 * kSlack, needed - kRetreat);
      if (threadIndex() == 0) workspace().list_count = 0;
      __syncthreads();
    }
  }

  /// Takes the tiles in spans whose hopefuls fit the list. `champion` is any token of the floor.
  TD_SHARED Rank runExactly(Rank champion) const {
    const int tiles = reader_.row().tiles;
    for (int begin = 0, span = tiles; begin < tiles;) {
      __syncthreads();
      if (threadIndex() == 0) workspace().list_count = 0;
      __syncthreads();
      const float needed = field_.scoreOf(valueOf(champion), tokenOf(champion)) - kSlack;
      const int count =
          gatherHopefuls(needed, [&](int tile) { return inRange(tile - begin, span); });
      if (count > kGatherCapacity) {
        span = larger(span / 4, kGatherCapacity / kTileSize);
        continue;
      }
      champion = raceExactly(field_, count, champion);
      begin += span;
      span = smaller(2 * span, tiles);
    }
    return champion;
  }

 private:
  static constexpr float kSlack = 2 * kScoreMargin;

  /// What the tile's earliest clock adds to a score.
  TD_SHARED float leadOf(int tile) const { return -roughLog2(field_.tile_clocks[tile].earliest()); }

  /// No token of the tile scores more.
  TD_SHARED float bound(int tile) const {
    const float maximum = maximumOf(View::kProcessed, tile);
    const float score = field_.scale.log2Weight(maximum) + leadOf(tile);
    return maximum >= lowest_ ? score : -kInfinity;
  }

  /// A score that the winner most likely reaches, and few tiles' bounds. It also empties the list.
  TD_SHARED float guessScore() const {
    // The best token alone reaches this 19 times in 20.
    constexpr float kPeakedGuess = -1.6F;
    // In a flat row, about 35 tiles reach the mean of the warps' best bounds less this.
    constexpr float kFlatLeeway = 2.9F;
    constexpr float kSteps = 256;
    float highest = kPeakedGuess;
    forOwnTiles(reader_.row().tiles, [&](int tile) { highest = fmaxf(highest, bound(tile)); });
    if (threadIndex() == 0) workspace().list_count = 0;
    if (__syncthreads_count(highest > kPeakedGuess ? 1 : 0) <= 4 * kWarps) return kPeakedGuess;
    const uint32_t above = WarpMax{}(nearestUint32((highest - kPeakedGuess) * kSteps));
    const float mean = static_cast<float>(WarpSum{}(acrossWarps(above))) / (kSteps * kWarps);
    return kPeakedGuess + fmaxf(mean - kFlatLeeway, 0);
  }

  template <class Included>
  TD_SHARED int gatherHopefuls(float needed, Included included) const {
    const auto wanted = [&](int tile) {
      const bool reaches = field_.threshold.reaches(maximumOf(View::kProcessed, tile), tile);
      return reaches & (bound(tile) >= needed) & included(tile);
    };
    const auto visit = [&](int tile, const Values& values) {
      gather(tile, values, fmaxf(lowest_, field_.scale.valueAt(needed - leadOf(tile))));
    };
    lookAtTiles(reader_, wanted, visit);
    __syncthreads();
    return workspace().list_count;
  }

  Reader reader_;
  float lowest_;
  GatheredField field_;
};

}  // namespace tokendraw::kernels::cuda
