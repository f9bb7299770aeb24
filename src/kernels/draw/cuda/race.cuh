// The race over a row's tiles.
#pragma once

#include "kernels/draw/cuda/leader.cuh"
#include "kernels/draw/cuda/look.cuh"

namespace tokendraw::kernels::cuda {

/// The tokens of a floor in the gathered groups, or in all if those overflowed. An item is half a
/// group, the tokens of one Philox call.
template <class Reader, class Transform>
struct GroupField {
  Reader reader;
  Transform transform;
  Threshold threshold;
  int count = 0;

  TD_SHARED const RoughTileClock* tileClocks() const {
    return workspace().clocks(reader.row().tiles);
  }

  template <class Enter>
  TD_SHARED void forOwn(Enter enter) const {
    const int items = 2 * (count > kGroupCapacity ? reader.row().tiles * kLanes : count);
    TD_FOR (int i = threadIndex(); i < items; i += kThreads) visit(i, enter);
  }
  TD_SHARED static void leave() { forgetGroups(); }

  template <class Enter>
  TD_SHARED void visit(int i, Enter enter) const {
    constexpr int kHalf = kPerLane / 2;
    const int group = count > kGroupCapacity ? i >> 1 : workspace().groups[i >> 1];
    const int first = group * kPerLane + (i & 1) * kHalf;
    const auto loaded = reader.template load<1>({group});
    const RoughTileClock tile_clock = tileClocks()[tileOf(first)];
    const PhiloxWords random = workspace().plan.clocks.tokenWords(first);
    const Values values = reader.valuesOf(loaded, {group}).at[0];
#pragma unroll
    for (int n = 0; n < kHalf; ++n) {
      const float value = (i & 1) != 0 ? values.at[kHalf + n] : values.at[n];
      const Entrant entrant = transform(value, first + n);
      const float score =
          roughScore(entrant.log2_weight, tile_clock.of(first + n, random.words[n]));
      enter(entrant.value, first + n, threshold.admits(value, first + n) ? score : -kInfinity);
    }
  }
};

/// The race over the tokens of a floor. Given a score to reach, it gathers the groups that their
/// tile's earliest clock would carry that far, and only those get clocks of their own. It starts
/// from a guess at the winner's score, and lowers that until some token reaches it.
template <class Reader, class Transform>
class TileRace {
 public:
  TD_SHARED TileRace(const Reader& reader, Rank floor, Scale scale, const Transform& transform)
      : lowest_(valueOf(floor)), scale_(scale), field_{reader, transform, Threshold(floor)} {}

  /// Gives up, with `kNoToken`, on a close race or a very low score. `mass` is roughly that of the
  /// floor, or 0. With `kAsTeam` each block takes a share of the tiles, which pays if many are
  /// gathered, and the rank lacks its value.
  template <bool kAsTeam = false>
  TD_SHARED Rank runRoughly(Mass mass) {
    constexpr int kMostTilesIfPeaked = 12;
    constexpr int kMostGroupsUnscouted = 2 * kThreads;
    constexpr float kMostRetreat = 1.25F;
    float needed = kPeakedGuess + fmaxf(roughLog2(static_cast<float>(mass)) - kMassBits, 0);
    for (bool first = !kAsTeam;; first = false) {
      gather(needed, first && mass == 0 ? kMostTilesIfPeaked : kLargestInt,
             kAsTeam ? workspace().team_size : 1);
      const bool scouts = first && !inRange(field_.count, kMostGroupsUnscouted);
      if (scouts) needed = fmaxf(needed, gatherEarliest());
      Leader leader = raceRoughly(field_);
      if constexpr (kAsTeam) leader = leaderOfTeam(leader);
      if (scouts) {
        needed = fmaxf(needed, leader.score - 2 * kSlack);
        continue;
      }
      if (leader.score >= needed + kSlack) return leader.rank;
      if (needed < kLeastGuess) {
        field_.count = kLargestInt;
        return kNoToken;
      }
      needed = fmaxf(leader.score - 2 * kSlack, needed - kMostRetreat);
    }
  }

  /// Gives `kNoToken` only if no token has a chance.
  TD_SHARED Rank run(Mass mass) {
    __syncthreads();
    const Rank winner = runRoughly(mass);
    const float temperature = Transform::temperature(workspace().plan.sampling.temperature);
    return winner != kNoToken ? winner : raceExactly(field_, workspace().plan.clocks, temperature);
  }

 private:
  static constexpr float kLeastGuess = -12;
  static constexpr float kSlack = 2 * kScoreMargin;
  /// Tokens of mass 1, or the best alone, reach this 19 times in 20.
  static constexpr float kPeakedGuess = -1.6F;

  /// What the tile's earliest clock adds to a score.
  TD_SHARED float leadOf(int tile) const {
    return -roughLog2(field_.tileClocks()[tile].earliest());
  }

  /// No token of the tile scores more.
  TD_SHARED float bound(int tile) const {
    const float maximum = maximumOf(View::kProcessed, tile);
    const float score = scale_.log2Weight(maximum) + leadOf(tile);
    return field_.threshold.reaches(maximum, tile) ? score : -kInfinity;
  }

  /// In a flat row the winner nearly always has its tile's earliest clock. Each thread lists that
  /// token's group in its most hopeful tile. For when few of those tokens are kept, it returns a
  /// guess that the winner nearly always reaches: from the bounds, or from the maxima's own mass.
  TD_SHARED float gatherEarliest() {
    constexpr float kLeeway = 4.2F;
    constexpr float kSteps = 256;
    const int tiles = field_.reader.row().tiles;
    float highest = -kInfinity;
    float weights = 0;
    int hopeful = tiles;
    forOwnTiles(tiles, [&](int tile) {
      const float own = bound(tile);
      if (own > -kInfinity) weights += roughExp2(own - leadOf(tile));
      hopeful = own > highest ? tile : hopeful;
      highest = fmaxf(highest, own);
    });
    const uint32_t earliest = field_.tileClocks()[hopeful].bits % kTileSize;
    workspace().groups[threadIndex()] = hopeful * kLanes + static_cast<int>(earliest / kPerLane);
    field_.count = kThreads;
    const uint32_t above = WarpMax{}(nearestUint32(fmaxf(highest - kPeakedGuess, 0) * kSteps));
    const uint64_t both =
        WarpSum{}(acrossWarps(uint64_t{WarpSum{}(nearestUint32(weights * kSteps))} << 32 | above));
    Stopwatch::lap(Stage::kScout);
    const float mean = static_cast<float>(static_cast<uint32_t>(both)) / (kSteps * kWarps);
    return kPeakedGuess + fmaxf(mean - kLeeway, roughLog2(static_cast<float>(both >> 32) / kSteps));
  }

  TD_SHARED void gather(float needed, int most_tiles, int sharers) {
    const auto wanted = [&](int tile) { return inOwnShare(sharers) & (bound(tile) >= needed); };
    const auto least_of = [&](int tile) {
      return fmaxf(lowest_, scale_.valueAt(needed - leadOf(tile)));
    };
    field_.count = gatherGroups(field_.reader, most_tiles, wanted, least_of);
  }

  float lowest_;
  Scale scale_;
  GroupField<Reader, Transform> field_;
};

}  // namespace tokendraw::kernels::cuda
