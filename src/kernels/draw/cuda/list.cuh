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
  Rank taken[kListPerThread] = {};
  int total = 0;
#pragma unroll 1
  for (int block = 0; block < space.team_size; ++block) {
    const int begin = total;
    total += static_cast<int>(__shfl_sync(kAllLanes, length, block));
#pragma unroll
    for (int n = 0; n < kListPerThread; ++n) {
      const int at = n * kThreads + threadIndex();
      if (at >= begin && at < total) taken[n] = inBlock(space.list[at - begin], block);
    }
  }
  clusterSync();
#pragma unroll
  for (int n = 0; n < kListPerThread; ++n) space.list[n * kThreads + threadIndex()] = taken[n];
  __syncthreads();
  return total;
}

/// Sorts the list, best first.
inline __device__ __noinline__ void sortList(int count) {
  Rank* list = workspace().list;
  constexpr int kSharing = 4;
  if (count <= kThreads / kSharing) {
    // A few threads count the tokens that come before each.
    const int at = threadIndex() / kSharing;
    const Rank own = at < count ? list[at] : 0;
    int before = 0;
    if (at < count) {
#pragma unroll 4
      for (int i = threadIndex() % kSharing; i < count; i += kSharing)
        before += list[i] > own ? 1 : 0;
    }
    before += __shfl_xor_sync(kAllLanes, before, 1);
    before += __shfl_xor_sync(kAllLanes, before, 2);
    __syncthreads();
    if (at < count && threadIndex() % kSharing == 0) list[before] = own;
    __syncthreads();
    return;
  }
  // A bitonic network whose comparisons all point one way, so that it needs no padding.
  for (int half = 1; half < count; half *= 2) {
    for (int step = half; step > 0; step /= 2) {
      const int flip = step == half ? 2 * half - 1 : step;
#pragma unroll 1
      for (int pair = threadIndex(); pair < count; pair += kThreads) {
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

/// The sorted list's tokens that reach `floor` and have less than `goalOf(total)` before them.
template <class GoalOf>
TD_SHARED Tally listPrefix(int count, Rank floor, Scale scale, GoalOf goal_of) {
  const Rank* list = workspace().list;
  const int each = divideUp(count, kThreads);
  const int begin = threadIndex() * each;
  const int end = smaller(begin + each, count);
  Mass own = 0;
#pragma unroll 1
  for (int i = begin; i < end; ++i) own += scale.weight(valueOf(list[i]));
  const Prefix<Mass> prefix = blockPrefix(own);
  const Mass goal = goal_of(prefix.total);

  // Both grow along the list, so one maximum finds both.
  constexpr int kCountBits = 12;
  static_assert(kListCapacity < 1 << kCountBits && kMassBits + 2 * kCountBits <= 64);
  uint64_t mass_and_count = 0;
  Mass before = prefix.before;
#pragma unroll 1
  for (int i = begin; i < end && before < goal && list[i] >= floor; ++i) {
    before += each == 1 ? own : scale.weight(valueOf(list[i]));
    mass_and_count = before << kCountBits | (i + 1);
  }
  mass_and_count = blockMax(mass_and_count);
  return {static_cast<int32_t>(mass_and_count % (1 << kCountBits)), mass_and_count >> kCountBits};
}

}  // namespace tokendraw::kernels::cuda
