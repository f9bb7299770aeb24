// The second try at a choice. Where a list has room for the kept set, the block takes up the row's
// best tokens and needs the row no more.
#pragma once

#include "kernels/draw/cuda/held_row.cuh"
#include "kernels/draw/cuda/row.cuh"

namespace tokendraw::kernels::cuda {

template <class Reader>
class BestOfRow : public HeldRow<Scattered, true> {
 public:
  static constexpr bool kEdits = false;

  TD_SHARED BestOfRow(int listed, Mass total) : total_(total) {
    Workspace& space = workspace();
    held_ = holdList(listed);
    if (!space.needs.any(Needs::kTileClocks)) return;
    const Clocks clocks = space.plan.clocks;
    Values made;
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      const int token = held_.tokens[i];
      made.at[i] = space.clocks(space.row.tiles)[tileOf(token)].of(token, clocks.tokenWord(token));
    }
    setClocks(made);
  }

  TD_SHARED Mass totalMass(View /*view*/, Scale /*scale*/) const { return total_; }
  TD_SHARED static Mass exactTotalMass(Scale scale) {
    return FullRow<Reader>().exactTotalMass(scale);
  }

 private:
  Mass total_;
};

/// Whether the best `count` tokens of a flat row are likely to reach `goal`. They weigh somewhat
/// less on average than the tiles' maxima.
TD_SHARED bool bestMayReach(int count, Scale scale, Mass goal) {
  const int tiles = workspace().row.tiles;
  Mass maxima = 0;
  forOwnTiles(tiles, [&](int tile) { maxima += scale.weight(maximumOf(View::kProcessed, tile)); });
  return static_cast<float>(goal) * static_cast<float>(tiles) <
         static_cast<float>(blockSum(maxima)) * static_cast<float>(count);
}

/// Gives `kNoToken` if the best `count` weigh less than `enough`. That and `total` are 0 with
/// top-k.
template <class Reader>
__device__ __noinline__ Choice chooseAmongBest(Rank peak, int count, Mass total, Mass enough) {
  const Sampling& sampling = workspace().plan.sampling;
  const Scale scale{valueOf(peak), sampling.factor};
  const BestOfRow<Reader> best(collectBest<Reader>(View::kProcessed, scale.top, count), total);
  if (enough > 0 && best.estimateMass(kUnmasked, scale, 0, 0) < enough) return {};
  return choose(best, sampling, workspace().needs, peak);
}

/// A flat row's small nucleus would take many races from far below. Gives `kNoToken` if it finds
/// no floor near it.
template <class Reader>
__device__ __noinline__ Choice chooseNearNucleus(Rank peak) {
  constexpr int kBestForNucleus = 1200;
  FullRow<Reader> row;
  const Sampling& sampling = row.plan().sampling;
  const Scale scale{valueOf(peak), sampling.factor};
  if (!row.looksFlat(scale)) return {};
  const Mass total = row.totalMass(View::kProcessed, scale);
  const OpenCut cut{nucleusGoal(sampling.top_p, total), scale};
  const Mass enough = cut.goal + cut.doubt();
  if (bestMayReach(kBestForNucleus, scale, cut.goal)) {
    const Choice choice = chooseAmongBest<Reader>(peak, kBestForNucleus, total, enough);
    if (choice.winner != kNoToken) return choice;
  }
  if (workspace().needs.any(Needs::kKept | Needs::kGiven)) return {};
  const Rank guess = guessFloor<Reader>(scale, total - cut.goal);
  const Mass mass = row.estimateMass(guess, scale, cut.goal, cut.doubt());
  if (mass < enough) return {};
  const Rank floor = minPFloor(scale.top, sampling);
  return {
      raceWithin(row, sampling, peak, scale, larger(floor, guess), cut, floor > guess ? 0 : mass)};
}

template <class Reader>
__device__ __noinline__ Choice chooseFromAll(Rank peak) {
  FullRow<Reader> row;
  return choose(row, row.plan().sampling, workspace().needs, peak);
}

template <class Reader>
TD_SHARED Choice chooseFully(Rank peak) {
  const Sampling& sampling = workspace().plan.sampling;
  Choice choice;
  if (!workspace().needs.any(Needs::kGreedy | Needs::kList)) {
    if (sampling.top_k == 0 && sampling.top_p < kSmallNucleus)
      choice = chooseNearNucleus<Reader>(peak);
    if (sampling.top_k > 0 && sampling.top_k <= kMaxListedBest)
      choice = chooseAmongBest<Reader>(peak, sampling.top_k, 0, 0);
  }
  return choice.winner != kNoToken ? choice : chooseFromAll<Reader>(peak);
}

}  // namespace tokendraw::kernels::cuda
