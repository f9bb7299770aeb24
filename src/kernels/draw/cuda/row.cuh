// The loops that decide.h asks for. All threads of a block call each and get the same answer.
#pragma once

#include "kernels/draw/cuda/best.cuh"
#include "kernels/draw/cuda/list.cuh"
#include "kernels/draw/cuda/race.cuh"
#include "kernels/draw/cuda/sums.cuh"
#include "kernels/draw/decide.h"

namespace tokendraw::kernels::cuda {

/// The common cases, in straight code without a call.
template <class Reader>
class QuickRow {
 public:
  static constexpr bool kQuick = true;
  static constexpr bool kSecondTry = false;
  static constexpr int32_t kLongestRacedList = kMaxListedBest;
  static constexpr bool kEdits = Reader::kEdits;

  TD_SHARED explicit QuickRow(const RowShape& shape) : shape_(shape) {}

  TD_SHARED static const RowPlan& plan() { return workspace().plan; }
  TD_SHARED int32_t vocabSize() const { return shape_.vocab_size; }

  TD_SHARED Rank peak(View view) const {
    const Rank highest = peakOfTiles(view, shape_.tiles);
    Stopwatch::lap(Stage::kPeak);
    return highest;
  }

  TD_SHARED Rank best(Rank peak) const { return rankOfBest(reader(View::kProcessed), peak); }

  TD_SHARED Mass totalMass(View view, Scale scale) const {
    Workspace& space = workspace();
    Mass mass = 0;
    forOwnTiles(shape_.tiles,
                [&](int tile) { mass += scale.massOf(space.summaries()[tile].of(view)); });
    mass = blockSum(mass);
    Stopwatch::lap(Stage::kPeak);
    return mass;
  }

  TD_SHARED bool looksFlat(Scale scale) const { return mostTilesReach(scale.valueAt(kNearTop)); }

  TD_SHARED bool mostTilesReach(float value) const {
    const int sampled = smaller(shape_.tiles, kThreads);
    const float maximum =
        maximumOf(View::kProcessed, threadIndex() < sampled ? threadIndex() : shape_.tiles);
    return 2 * __syncthreads_count(maximum >= value ? 1 : 0) > sampled;
  }

  TD_SHARED static Mass estimateMass(Rank floor, Scale scale, Mass goal, Mass doubt) {
    return estimateMassFrom<Reader>(floor, scale, goal, doubt);
  }

  TD_SHARED Rank race(Rank /*peak*/, Rank floor, Scale scale, Mass mass) const {
    return TileRace(reader(View::kProcessed), floor, scale, Unchanged{scale}).runRoughly(mass);
  }

  TD_SHARED int32_t list(View view, float top, int32_t count) const {
    return listBestQuickly(reader(view), view, top, count);
  }
  TD_SHARED static Rank listed(int32_t i) { return workspace().list[i]; }
  TD_SHARED static Tally trimList(int32_t count, Rank floor, Scale scale, float top_p) {
    return listPrefix(workspace().list, count, floor, scale, top_p);
  }
  TD_SHARED static Rank raceList(int32_t count, Scale scale) {
    return raceRoughly(ListedField{workspace().list, count, scale}).rank;
  }

 private:
  TD_SHARED Reader reader(View view) const { return {shape_, view}; }

  RowShape shape_;
};

/// Every case.
template <class Reader>
struct FullRow : QuickRow<Reader> {
  using Quick = QuickRow<Reader>;
  static constexpr bool kQuick = false;
  static constexpr bool kSecondTry = true;

  TD_SHARED FullRow() : Quick(workspace().row) {}

  TD_SHARED static float rawValue(int32_t token) {
    return readLogit(
        widen(static_cast<const typename Reader::Logit*>(workspace().row.logits)[token]));
  }
  TD_SHARED static int32_t writerIndex() {
    return clusterRank() == 0 ? threadIndex() : kLargestInt;
  }
  TD_SHARED static int32_t writerCount() { return kThreads; }
  TD_SHARED static const Rank* listStart() { return workspace().list; }

  /// The streaming pass left a mass other than 0 for the tiles whose maximum the pivot may move.
  static __device__ __noinline__ void pivot(Pivot pivot) {
    Workspace& space = workspace();
    if (threadIndex() == 0) space.plan.edits.pivot = pivot;
    __syncthreads();
    const auto stale = [&](int tile) { return space.summaries()[tile].processed.mass != 0; };
    const auto mend = [&](int first, const Values& values) {
      const float maximum = warpMaximum(values.maximum());
      if (laneIndex() == 0 && first < space.row.vocab_size)
        space.summaries()[tileOf(first)].processed.maximum = maximum;
    };
    lookAtTiles<2>(Reader(space.row, View::kProcessed), stale, mend);
    __syncthreads();
    Stopwatch::lap(Stage::kPivot);
  }

  TD_SHARED static int32_t unmaskedCount() {
    const bool reported = threadIndex() < clusterSize() * kWarps;
    return static_cast<int32_t>(
        blockSum(reported ? workspace().reports[threadIndex()].unmasked : 0));
  }

  TD_SHARED static int32_t countFrom(View view, Rank floor) {
    return cuda::countFrom<Reader>(view, floor);
  }
  TD_SHARED static Tally tally(Rank floor, Scale scale) { return tallyFrom<Reader>(floor, scale); }

  TD_SHARED static Rank cutByCount(float top, int32_t count) {
    return cuda::cutByCount<Reader>(View::kProcessed, top, count);
  }
  /// Binning takes its time by the token, so it starts from a guess if the floor admits many.
  TD_SHARED Cut cutByMass(Rank floor, Scale scale, Mass goal) const {
    if (this->plan().sampling.top_k == 0 && this->mostTilesReach(valueOf(floor))) {
      const Rank guess = guessFloor<Reader>(scale, this->totalMass(View::kProcessed, scale) - goal);
      if (guess > floor) {
        const Cut cut = cuda::cutByMass<Reader>(Bins::byDistance(scale.top, guess), scale, goal);
        if (cut.tally.mass >= goal) return cut;
      }
    }
    return cuda::cutByMass<Reader>(Bins::byDistance(scale.top, floor), scale, goal);
  }

  static __device__ __noinline__ Mass estimateMass(Rank floor, Scale scale, Mass goal, Mass doubt) {
    return Quick::estimateMass(floor, scale, goal, doubt);
  }

  TD_SHARED Mass exactTotalMass(Scale scale) const {
    return workspace().needs.any(Needs::kExactMass) ? this->totalMass(View::kProcessed, scale)
                                                    : reweighRow<Reader>(scale);
  }

  static __device__ __noinline__ Rank race(Rank peak, Rank floor, Scale scale, Mass mass) {
    const Reader reader(workspace().row, View::kProcessed);
    if (workspace().team_size > 1 && mass > 0 && FullRow().looksFlat(scale)) {
      const Rank shared =
          TileRace(reader, floor, scale, Unchanged{scale}).template runRoughly<true>(mass);
      if (shared != kNoToken) return rankOf(reader.value(tokenOf(shared)), tokenOf(shared));
    }
    const Rank winner = TileRace(reader, floor, scale, Unchanged{scale}).run(mass);
    // There is a winner unless the caller changes the logits under a running step.
    return winner != kNoToken ? winner : peak;
  }

  static __device__ __noinline__ Rank raceResidual(Rank /*peak*/, Distribution target,
                                                   Residual residual) {
    if constexpr (Reader::kEdits) {
      const Reader reader(workspace().row, View::kProcessed);
      return TileRace(reader, target.floor, target.scale, residual).run(target.mass / 4);
    }
    return kNoToken;
  }

  static __device__ __noinline__ float value(int32_t token) {
    return Reader(workspace().row, View::kProcessed).value(token);
  }

  TD_SHARED static int32_t list(View view, float top, int32_t count) {
    return listBest<Reader>(view, top, count);
  }

  TD_SHARED static Rank raceList(int32_t count, Scale scale) {
    return ListedField{workspace().list, count, scale}.winner();
  }
};

}  // namespace tokendraw::kernels::cuda
