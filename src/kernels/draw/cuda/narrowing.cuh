// The second try at a choice. Where a list has room for the kept set, the block takes up the row's
// best tokens and needs the row no more.
#pragma once

#include "kernels/draw/cuda/held_row.cuh"
#include "kernels/draw/cuda/row.cuh"

namespace tokendraw::kernels::cuda {

template <class Reader>
class BestOfRow : public HeldRow<Scattered> {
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

/// Gives `kNoToken` unless the kept set is found among the best.
template <class Reader>
__device__ __noinline__ Choice chooseAmongBest(Rank peak) {
  constexpr int kBestForNucleus = 1200;
  const FullRow<Reader> row;
  const Sampling& sampling = row.plan().sampling;
  const Scale scale{valueOf(peak), sampling.factor};
  OpenCut cut;
  Mass total = 0;
  if (sampling.top_k == 0) {
    if (!row.looksFlat(scale)) return {};
    total = row.totalMass(View::kProcessed, scale);
    cut = {nucleusGoal(sampling.top_p, total), scale};
    if (!bestMayReach(kBestForNucleus, scale, cut.goal)) return {};
  }
  const int count = sampling.top_k > 0 ? sampling.top_k : kBestForNucleus;
  const BestOfRow<Reader> best(collectBest<Reader>(View::kProcessed, scale.top, count), total);
  if (total > 0 && best.estimateMass(kUnmasked, scale, 0, 0) < cut.goal + cut.doubt()) return {};
  return choose(best, sampling, workspace().needs, peak);
}

template <class Reader>
__device__ __noinline__ Choice chooseFromAll(Rank peak) {
  FullRow<Reader> row;
  return choose(row, row.plan().sampling, workspace().needs, peak);
}

template <class Reader>
TD_SHARED Choice chooseFully(Rank peak) {
  const Sampling& sampling = workspace().plan.sampling;
  const bool narrow = sampling.top_k > 0 ? sampling.top_k <= kMaxListedBest
                                         : sampling.top_p < FullRow<Reader>::kSmallNucleus;
  if (narrow && !workspace().needs.any(Needs::kGreedy | Needs::kList)) {
    const Choice choice = chooseAmongBest<Reader>(peak);
    if (choice.winner != kNoToken) return choice;
  }
  return chooseFromAll<Reader>(peak);
}

}  // namespace tokendraw::kernels::cuda
