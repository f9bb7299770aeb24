// A short list of tokens in shared memory.
#pragma once

#include "kernels/draw/cuda/leader.cuh"
#include "kernels/draw/cuda/ranking.cuh"
#include "kernels/draw/short_list.h"

namespace tokendraw::kernels::cuda {

inline constexpr int kListPerThread = kListCapacity / kThreads;

/// Gives every block of the team the lists of all, and returns their joint length, up to the
/// capacity.
inline __device__ __noinline__ int mergeTeamLists(int own_length) {
  Workspace& space = workspace();
  __syncthreads();
  if (threadIndex() == 0) space.list_count = own_length;
  clusterSync();
  const uint32_t length =
      laneIndex() < space.team_size ? inBlock(space.list_count, laneIndex()) : 0;
  const uint32_t through = warpPrefix(length);
  const int total =
      smaller(static_cast<int>(__shfl_sync(kAllLanes, through, kLanes - 1)), kListCapacity);
  Rank taken[kListPerThread] = {};
#pragma unroll
  for (int n = 0; n < kListPerThread; ++n) {
    const uint32_t at = n * kThreads + threadIndex();
    if (n * kThreads >= total) break;
    // A binary search over the lanes finds the block that has this entry.
    int block = 0;
#pragma unroll
    for (int step = kMaxClusterSize / 2; step > 0; step /= 2) {
      if (__shfl_sync(kAllLanes, through, block + step - 1) <= at) block += step;
    }
    const uint32_t begin = __shfl_sync(kAllLanes, through - length, block);
    if (static_cast<int>(at) < total) taken[n] = inBlock(space.list[at - begin], block);
  }
  clusterSync();
#pragma unroll
  for (int n = 0; n < kListPerThread; ++n) space.list[n * kThreads + threadIndex()] = taken[n];
  __syncthreads();
  Stopwatch::lap(Stage::kTeam);
  return total;
}

/// Sorts up to a token per thread, best first: a few threads count those that come before each.
TD_SHARED void sortShortList(Rank* list, int count) {
  const int sharing_bits = count <= kThreads / 4 ? 2 : count <= kThreads / 2 ? 1 : 0;
  const int sharing = 1 << sharing_bits;
  const int at = threadIndex() >> sharing_bits;
  const Rank own = list[at];
  int before = 0;
  if (warpIndex() * kLanes >> sharing_bits < count) {
    before = countBefore(own, list, count, threadIndex() & (sharing - 1), sharing);
    for (int step = 1; step < sharing; step *= 2)
      before += __shfl_xor_sync(kAllLanes, before, step);
  }
  __syncthreads();
  if (at < count && (threadIndex() & (sharing - 1)) == 0) list[before] = own;
  __syncthreads();
  Stopwatch::lap(Stage::kSort);
}

/// The tokens of a short, sorted list that top-p and a floor keep. One warp finds them, since
/// barriers would cost more than they share.
TD_SHARED Tally listPrefix(const Rank* list, int count, Rank floor, Scale scale, float top_p) {
  constexpr int kEach = kMaxListedTopK / kLanes;
  RowSpace& space = rowSpace();
  if (warpIndex() == 0) {
    Rank ranks[kEach];
    Mass weights[kEach];
    Mass own = 0;
#pragma unroll
    for (int n = 0; n < kEach; ++n) {
      const int at = laneIndex() * kEach + n;
      ranks[n] = at < count ? list[at] : rankOf(-kInfinity, 0);
      own += weights[n] = scale.weight(valueOf(ranks[n]));
    }
    const Mass goal = nucleusGoal(top_p, WarpSum{}(own));
    Tally kept{laneIndex() * kEach, warpPrefix(own) - own};
#pragma unroll
    for (int n = 0; n < kEach; ++n) {
      if (kept.mass < goal && ranks[n] >= floor) kept = {kept.count + 1, kept.mass + weights[n]};
    }
    if (laneIndex() == highestBit(__ballot_sync(kAllLanes, kept.count > laneIndex() * kEach) | 1))
      space.kept = kept;
  }
  __syncthreads();
  Stopwatch::lap(Stage::kTrim);
  return space.kept;
}

/// The first tokens of a sorted list.
struct ListedField {
  const Rank* list;
  int count;
  Scale scale;

  template <class Enter>
  TD_SHARED void forOwn(Enter enter) const {
    TD_FOR (int at = threadIndex(); at < count; at += blockSize()) {
      const Rank rank = list[at];
      enter(valueOf(rank), tokenOf(rank), listedScore(rank, scale, rowSpace().plan.clocks));
    }
  }
  TD_SHARED static void leave() {}

  TD_SHARED Rank winner() const {
    const RowPlan& plan = rowSpace().plan;
    const Rank leader = raceRoughly(*this).rank;
    return leader != kNoToken ? leader : raceExactly(*this, plan.clocks, plan.sampling.temperature);
  }
};

}  // namespace tokendraw::kernels::cuda
