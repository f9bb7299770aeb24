// The number and the mass of the tokens of a floor.
#pragma once

#include "kernels/draw/cuda/group.cuh"
#include "kernels/draw/cuda/look.cuh"

namespace tokendraw::kernels::cuda {

template <class Reader>
__device__ __noinline__ int countFrom(View view, Rank floor) {
  const Threshold threshold(floor);
  uint32_t count = 0;
  const auto visit = [&](int first, const Values& values) {
    count += countOf(values, Consecutive{first}, threshold);
  };
  const bool shared = lookFrom<Reader>(view, floor, visit);
  return static_cast<int>(reduceLook<WarpSum>(count, shared));
}

/// A look at many tiles starts with the heavy ones and a good quarter of the rest. What those hold,
/// and the masses of the others, usually settle on which side of the goal the answer lies.
template <class Reader>
TD_SHARED Mass estimateMassFrom(Rank floor, Scale scale, Mass goal, Mass doubt) {
  Workspace& space = workspace();
  const int tiles = space.row.tiles;
  const Threshold threshold(floor);
  const auto mass_of = [&](int tile) { return scale.massOf(space.summaries()[tile].processed); };
  const auto reaches = [&](int tile) {
    return threshold.reaches(maximumOf(View::kProcessed, tile), tile);
  };
  bool staged = false;
  // Top-k's rows have no masses, and a large team is through a whole look in no time.
  if (scale.factor > 0 && space.needs.any(Needs::kMass) && space.team_size < 8) {
    forOwnTiles(tiles, [&](int tile) { staged |= reaches(tile); });
    staged = __syncthreads_count(staged ? 1 : 0) > kThreads / 2;
  }
  const auto early = [&](int tile) {
    return !staged || tile % (2 * kThreads) < kThreads / 2 || mass_of(tile) > goal >> 8;
  };

  Mass seen = 0;
#pragma unroll 1
  for (bool first_stage = true;; first_stage = false) {
    Mass own = 0;
    const auto visit = [&](int first, const Values& values) {
      own += roughMassOf(values, Consecutive{first}, threshold, scale);
    };
    const auto included = [&](int tile) { return early(tile) == first_stage; };
    const bool shared = lookFrom<Reader, Reader::kBatch>(View::kProcessed, floor, visit, included);
    seen += reduceLook<WarpSum>(own, shared);
    if (!staged || !first_stage || seen >= goal + doubt) return seen;
    Mass unseen = 0;
    forOwnTiles(tiles,
                [&](int tile) { unseen += reaches(tile) && !early(tile) ? mass_of(tile) : 0; });
    unseen = blockSum(unseen);
    if (seen + unseen + doubt < goal) return seen + unseen;
  }
}

/// The total that exact summaries would give.
template <class Reader>
__device__ __noinline__ Mass reweighRow(Scale scale) {
  Mass mass = 0;
  const auto visit = [&](int /*first*/, const Values& values) {
    const Mass tile = massOfTile(values, scale);
    if (laneIndex() == 0) mass += tile;
  };
  const bool shared = lookFrom<Reader>(View::kProcessed, kUnmasked, visit);
  return reduceLook<WarpSum>(mass, shared);
}

template <class Reader>
__device__ __noinline__ Tally tallyFrom(Rank floor, Scale scale) {
  const Threshold threshold(floor);
  Tally own{};
  const auto visit = [&](int first, const Values& values) {
    addToTally(own, values, Consecutive{first}, threshold, scale);
  };
  const bool shared = lookFrom<Reader>(View::kProcessed, floor, visit);
  return {static_cast<int32_t>(reduceLook<WarpSum>(own.count, shared)),
          reduceLook<WarpSum>(own.mass, shared)};
}

}  // namespace tokendraw::kernels::cuda
