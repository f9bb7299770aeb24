// A short list of tokens in shared memory.
#pragma once

#include "kernels/draw/cuda/workspace.cuh"

namespace tokendraw::kernels::cuda {

inline constexpr int kListPerThread = kListCapacity / kThreads;

/// Gives every block of the team the lists of all, and returns their joint length.
inline __device__ __noinline__ int mergeTeamLists() {
  Workspace& space = workspace();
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
  return total;
}

inline __device__ __noinline__ void sortLongList(int count) {
  Rank* list = workspace().list;
  // A bitonic network whose comparisons all point one way, so that it needs no padding.
  for (int half = 1; half < count; half *= 2) {
    for (int step = half; step > 0; step /= 2) {
      const int flip = step == half ? 2 * half - 1 : step;
#pragma unroll 1
      for (int pair = threadIndex(); 2 * pair < count + step; pair += kThreads) {
        const int low = 2 * pair - (pair & (step - 1));
        const int high = low ^ flip;
        if (high < count && list[low] < list[high]) {
          const Rank moved = list[low];
          list[low] = list[high];
          list[high] = moved;
        }
      }
      __syncthreads();
    }
  }
}

/// Sorts up to a token per thread, best first: a few threads count those that come before each.
TD_SHARED void sortShortList(int count) {
  Rank* list = workspace().list;
  const int sharing_bits = count <= kThreads / 4 ? 2 : count <= kThreads / 2 ? 1 : 0;
  const int sharing = 1 << sharing_bits;
  const int at = threadIndex() >> sharing_bits;
  const Rank own = list[at];
  int before = 0;
  if (warpIndex() * kLanes >> sharing_bits < count) {
#pragma unroll 8
    for (int i = threadIndex() & (sharing - 1); i < count; i += sharing)
      before += list[i] > own ? 1 : 0;
    for (int step = 1; step < sharing; step *= 2)
      before += __shfl_xor_sync(kAllLanes, before, step);
  }
  __syncthreads();
  if (at < count && (threadIndex() & (sharing - 1)) == 0) list[before] = own;
  __syncthreads();
}

TD_SHARED void sortList(int count) {
  return count <= kThreads ? sortShortList(count) : sortLongList(count);
}

/// The sorted list's tokens that reach `floor` and have less than `goalOf(total)` before them.
template <class GoalOf>
TD_SHARED Tally listPrefix(int count, Rank floor, Scale scale, GoalOf goal_of) {
  // One warp does it: the list is short, and barriers would cost more than they share.
  Workspace& space = workspace();
  if (warpIndex() == 0) {
    const int each = divideUp(count, kLanes);
    const int begin = laneIndex() * each;
    const int end = smaller(begin + each, count);
    Mass own = 0;
#pragma unroll 2
    for (int i = begin; i < end; ++i) own += scale.weight(valueOf(space.list[i]));
    const Mass through = warpPrefix(own);
    const Mass goal = goal_of(__shfl_sync(kAllLanes, through, kLanes - 1));

    Tally kept{begin, through - own};
#pragma unroll 1
    for (; kept.count < end && kept.mass < goal && space.list[kept.count] >= floor; ++kept.count) {
      kept.mass += scale.weight(valueOf(space.list[kept.count]));
    }
    if (laneIndex() == highestBit(__ballot_sync(kAllLanes, kept.count > begin) | 1))
      space.kept = kept;
  }
  __syncthreads();
  return space.kept;
}

}  // namespace tokendraw::kernels::cuda
