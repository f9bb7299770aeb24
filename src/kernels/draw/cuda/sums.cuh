// The number and the mass of the tokens of a floor.
#pragma once

#include "kernels/draw/cuda/group.cuh"
#include "kernels/draw/cuda/look.cuh"

namespace tokendraw::kernels::cuda {

template <class Reader>
__device__ __noinline__ int countFrom(View view, Rank floor) {
  uint32_t count = 0;
  const auto visit = [&](int first, const Values& values) {
    count += countOf(values, Consecutive{first}, floor);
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
      own += roughMassOf(values, Consecutive{first}, floor, scale);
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

/// A floor under which the tokens are very likely to weigh less than `tail`, going by an even
/// sample of a group to each thread.
template <class Reader>
__device__ __noinline__ Rank guessFloor(Scale scale, Mass tail) {
  constexpr float kDeviations = 3;
  constexpr float kUnit = 0x1p20F;
  constexpr int kRounds = 9;
  const Reader reader(workspace().row, View::kProcessed);
  const int groups = reader.row().tiles * kLanes;
  Values logs = reader.read((2 * threadIndex() + 1) * groups / (2 * kThreads));
  // Weights count as shares of what the sample may have.
  const float log2_allowed =
      roughLog2(static_cast<float>(tail) * kThreads / static_cast<float>(groups)) - kMassBits;
  Values shares;
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    logs.at[i] = scale.log2Weight(logs.at[i]) - log2_allowed;
    shares.at[i] = roughExp2(logs.at[i]);
  }
  float level = -18;
  float step = 8;
  TD_FOR (int round = 0; round < kRounds; ++round, step /= 2) {
    float own = 0;
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) own += logs.at[i] < level + step ? shares.at[i] : 0;
    const uint64_t both =
        blockSum(uint64_t{nearestUint32(own * own * kUnit)} << 32 | nearestUint32(own * kUnit));
    const float sum = static_cast<float>(static_cast<uint32_t>(both)) / kUnit;
    const float variance = static_cast<float>(both >> 32) / kUnit - sum * sum / kThreads +
                           roughExp2(2 * (level + step));
    if (sum < 1 && kDeviations * kDeviations * variance < (1 - sum) * (1 - sum)) level += step;
  }
  Stopwatch::lap(Stage::kScout);
  return floorAt(scale.valueAt(fminf(level + log2_allowed, 0)));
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
  Tally own{};
  const auto visit = [&](int first, const Values& values) {
    addToTally(own, values, Consecutive{first}, floor, scale);
  };
  const bool shared = lookFrom<Reader>(View::kProcessed, floor, visit);
  return {static_cast<int32_t>(reduceLook<WarpSum>(own.count, shared)),
          reduceLook<WarpSum>(own.mass, shared)};
}

}  // namespace tokendraw::kernels::cuda
