// Second looks at the tiles that can matter.
#pragma once

#include "kernels/draw/cuda/reader.cuh"

namespace tokendraw::kernels::cuda {

/// Calls `visit(tile, values)`, in the warp that owns it, for each tile that `wanted` picks. The
/// masked tile must not be picked.
template <class Reader, class Wanted, class Visit>
TD_SHARED void lookAtTiles(const Reader& reader, Wanted wanted, Visit visit) {
  const int tiles = reader.row().tiles;
  const int own = tileAt(laneIndex());
  int base = 0;
#pragma unroll 1
  do {
    uint32_t picked[kOwnTiles];
#pragma unroll
    for (int n = 0; n < kOwnTiles; ++n) {
      picked[n] = __ballot_sync(kAllLanes, wanted(smaller(base + own + n * kThreads, tiles)));
    }
    static_assert(kOwnTiles == 3);
    uint32_t& left = picked[0];
    const auto any = [&] { return (left | picked[1] | picked[2]) != 0; };
    if (!any()) continue;
    int offset = base;
    const auto take = [&] {
      while (left == 0) {
        left = picked[1];
        picked[1] = picked[2];
        picked[2] = 0;
        offset += kThreads;
      }
      const int place = highestBit(left);
      left ^= 1U << place;
      return offset + tileAt(place);
    };
    // One tile is loaded ahead, and at every fourth the next eight are prefetched.
    int tile = take();
    auto loaded = reader.load(tile);
#pragma unroll 1
    for (int round = 0;; ++round) {
      const int visited = tile;
      const auto current = loaded;
      const bool more = any();
      if (more) {
        tile = take();
        loaded = reader.load(tile);
        const uint32_t from_here = left >> laneIndex();
        if (round % 4 == 0 && (from_here & 1) != 0 && __popc(from_here) <= 8)
          reader.prefetch(offset + own);
      }
      visit(visited, reader.valuesOf(current, visited));
      if (!more) break;
    }
  } while ((base += kOwnTiles * kThreads) < tiles);
}

/// A look at the tiles that reach a floor. If there are many, the team's blocks take a share each,
/// and the result says so.
template <class Reader, class Visit>
TD_SHARED bool lookFrom(View view, Rank floor, Visit visit) {
  constexpr int kFewTiles = 5 * kWarps;
  const Reader reader(view);
  const int tiles = reader.row().tiles;
  const Threshold threshold(floor);
  const auto reaches = [&](int tile) { return threshold.reaches(maximumOf(view, tile), tile); };
  int sharers = workspace().team_size;
  if (sharers > 1) {
    bool any = false;
    forOwnTiles(tiles, [&](int tile) { any |= reaches(tile); });
    if (__syncthreads_count(any ? 1 : 0) <= kFewTiles) sharers = 1;
  }
  const bool own_share = ((laneIndex() ^ clusterRank()) & (sharers - 1)) == 0;
  lookAtTiles(reader, [&](int tile) { return own_share && reaches(tile); }, visit);
  return sharers > 1;
}

/// Appends a lane's tokens of at least `least` to `gathered`. They are counted even if they do not
/// fit, and the list is then of no use.
TD_SHARED void gather(int tile, const Values& values, float least) {
  Workspace& space = workspace();
  const auto one = [&](int i) { return values.at[i] >= least ? 1.0F : 0.0F; };
  const auto count = static_cast<int>(((one(0) + one(1)) + (one(2) + one(3))) +
                                      ((one(4) + one(5)) + (one(6) + one(7))));
  if (count == 0) return;
  const int at = atomicAdd(&space.list_count, count);
  if (at + count > kGatherCapacity) return;
  volatile Gathered* to = space.gathered + at;
  const int first = firstTokenOfLane(tile);
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    if (!(values.at[i] >= least)) continue;
    to->token = first + i;
    to->value = values.at[i];
    ++to;
  }
}

/// The best token of the tile that `peak` names.
template <class Reader>
TD_SHARED Rank rankOfBest(const Reader& reader, Rank peak) {
  const int tile = tileOf(tokenOf(peak));
  const int index = reader.read(tile).find(valueOf(peak));
  const int token = index < kPerLane ? firstTokenOfLane(tile) + index : reader.row().vocab_size - 1;
  return rankOf(valueOf(peak), __reduce_min_sync(kAllLanes, token));
}

/// Calls `visit(value, rank)` for each token of a range of ranks that has few.
template <class Reader, class Visit>
TD_SHARED bool lookAtTokens(View view, Rank floor, Rank ceiling, Visit visit) {
  const float least = valueOf(floor);
  const float most = valueOf(ceiling);
  const auto visitTile = [&](int tile, const Values& values) {
    uint32_t near = 0;
#pragma unroll
    for (int i = 0; i < kPerLane; ++i)
      near |= values.at[i] >= least && values.at[i] <= most ? 1U << i : 0;
    while (near != 0) {
      const int at = highestBit(near);
      near ^= 1U << at;
      const float value = values.pick(at);
      const Rank rank = rankOf(value, firstTokenOfLane(tile) + at);
      if (rank >= floor && rank <= ceiling) visit(value, rank);
    }
  };
  return lookFrom<Reader>(view, floor, visitTile);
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
TD_SHARED Mass estimateMassFrom(Rank floor, Scale scale) {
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
