// Second looks at the tiles that can matter.
#pragma once

#include "kernels/draw/cuda/reader.cuh"

namespace tokendraw::kernels::cuda {

/// Calls `visit(tile, values)`, a warp at a time, for each tile that `wanted` picks. If `may_share`
/// and there are many, the team's blocks take a share each; the result says whether they did.
template <class Reader, class Wanted, class Visit>
TD_SHARED bool lookAtTiles(View view, bool may_share, Wanted wanted, Visit visit) {
  Workspace& space = workspace();
  const int team_size = may_share ? space.team_size : 1;
  uint16_t* own_tiles = space.ownTiles();
  if (threadIndex() == 0) space.wanted_count = space.own_count = 0;
  __syncthreads();
  forOwnTiles([&](int tile) {
    if (!wanted(tile)) return;
    if (team_size > 1) {
      const int at = atomicAdd(&space.wanted_count, 1);
      if (at < kFewTiles) space.few_tiles[at] = static_cast<uint16_t>(tile);
      if ((tile & (team_size - 1)) != clusterRank()) return;
    }
    own_tiles[atomicAdd(&space.own_count, 1)] = static_cast<uint16_t>(tile);
  });
  __syncthreads();

  const bool shared = space.wanted_count > kFewTiles;
  const bool few = team_size > 1 && !shared;
  const uint16_t* list = few ? space.few_tiles : own_tiles;
  const int count = few ? space.wanted_count : space.own_count;
  for (int next = warpIndex(); next < count;) {
    Several<int, Reader::kBatch> tiles;
#pragma unroll
    for (int& tile : tiles.at) {
      tile = next < count ? list[next] : kNoTile;
      next += kWarps;
    }
    Reader::read(view, tiles, visit);
  }
  __syncthreads();
  return shared;
}

/// A look at the tiles that reach a floor.
template <class Reader, class Visit>
TD_SHARED bool lookFrom(View view, Rank floor, Visit visit) {
  const Threshold threshold(floor);
  const TileSummary* summaries = workspace().summaries(view);
  return lookAtTiles<Reader>(
      view, true, [&](int tile) { return threshold.reaches(summaries[tile].maximum, tile); },
      visit);
}

/// Calls `visit(value, rank)` for each token of a floor.
template <class Reader, class Visit>
TD_SHARED bool lookAtTokens(View view, Rank floor, Visit visit) {
  const float least = valueOf(floor);
  return lookFrom<Reader>(view, floor, [&](int tile, const Values& values) {
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      if (values.at[i] < least) continue;
      const Rank rank = rankOf(values.at[i], firstTokenOfLane(tile) + i);
      if (rank >= floor) visit(values.at[i], rank);
    }
  });
}

/// Reduces what the threads found in a look.
template <class WarpReduce>
TD_SHARED uint64_t reduceLook(uint64_t value, bool shared) {
  value = WarpReduce{}(acrossWarps(WarpReduce{}(value)));
  return shared ? acrossTeam<WarpReduce>(value) : value;
}

template <class Reader>
__device__ __noinline__ int countFrom(View view, Rank floor) {
  const Threshold threshold(floor);
  uint32_t count = 0;
  const auto visit = [&](int tile, const Values& values) {
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      if (threshold.admits(values.at[i], firstTokenOfLane(tile) + i)) ++count;
    }
  };
  const bool shared = lookFrom<Reader>(view, floor, visit);
  return static_cast<int>(reduceLook<WarpSum>(count, shared));
}

template <class Reader>
__device__ __noinline__ Mass estimateMassFrom(Rank floor, Scale scale) {
  const Threshold threshold(floor);
  Mass mass = 0;
  const auto visit = [&](int tile, const Values& values) {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      float weight;
      asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(weight) : "f"(scale.log2Weight(values.at[i])));
      if (threshold.admits(values.at[i], firstTokenOfLane(tile) + i)) sum += weight;
    }
    mass += nearestUint64(sum * static_cast<float>(Mass{1} << kMassBits));
  };
  const bool shared = lookFrom<Reader>(View::kProcessed, floor, visit);
  return reduceLook<WarpSum>(mass, shared);
}

template <class Reader>
__device__ __noinline__ Tally tallyFrom(Rank floor, Scale scale) {
  const Threshold threshold(floor);
  uint64_t count = 0;
  Mass mass = 0;
  const auto visit = [&](int tile, const Values& values) {
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      const Mass weight = scale.weight(values.at[i]);
      if (threshold.admits(values.at[i], firstTokenOfLane(tile) + i)) {
        ++count;
        mass += weight;
      }
    }
  };
  const bool shared = lookFrom<Reader>(View::kProcessed, floor, visit);
  return {static_cast<int32_t>(reduceLook<WarpSum>(count, shared)),
          reduceLook<WarpSum>(mass, shared)};
}

}  // namespace tokendraw::kernels::cuda
