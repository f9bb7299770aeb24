// A short list of tokens in shared memory.
#pragma once

#include "kernels/draw/cuda/workspace.cuh"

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

/// A sample sort: some tokens split the rest into buckets, and each counts its way within its own.
inline __device__ __noinline__ void sortLongList(int count) {
  constexpr int kBuckets = 128;
  Workspace& space = workspace();
  Rank* list = space.list;
  uint32_t* ends = space.bin_counts;
  auto* splitters = reinterpret_cast<Rank*>(ends + kBuckets);
  static_assert(kBuckets * sizeof *ends + kThreads * sizeof(Rank) <= sizeof space.bin_counts);
  const bool owns_bucket = threadIndex() < kBuckets;
  __syncthreads();
  if (owns_bucket) {
    ends[threadIndex()] = 0;
    splitters[threadIndex()] = list[threadIndex() * count / kBuckets];
  }
  __syncthreads();
  sortShortList(splitters, kBuckets);

  Rank own[kListPerThread];
  int bucket[kListPerThread];
  int place[kListPerThread];
  const auto for_own = [&](auto visit) {
#pragma unroll
    for (int n = 0; n < kListPerThread; ++n) {
      if (n * kThreads + threadIndex() < count) visit(n);
    }
    __syncthreads();
  };
  for_own([&](int n) {
    own[n] = list[n * kThreads + threadIndex()];
    bucket[n] = 0;
#pragma unroll
    for (int step = kBuckets / 2; step > 0; step /= 2)
      bucket[n] += splitters[bucket[n] + step - 1] > own[n] ? step : 0;
    place[n] = static_cast<int>(atomicAdd(&ends[bucket[n]], 1));
  });
  const uint32_t size = owns_bucket ? ends[threadIndex()] : 0;
  const uint32_t before = blockPrefix(size).before;
  if (owns_bucket) ends[threadIndex()] = before + size;
  __syncthreads();
  for_own([&](int n) { list[ends[bucket[n]] - 1 - place[n]] = own[n]; });
  for_own([&](int n) {
    const auto end = static_cast<int>(ends[bucket[n]]);
    place[n] = bucket[n] > 0 ? static_cast<int>(ends[bucket[n] - 1]) : 0;
#pragma unroll 4
    for (int i = place[n]; i < end; ++i) place[n] += list[i] > own[n] ? 1 : 0;
  });
  for_own([&](int n) { list[place[n]] = own[n]; });
}

TD_SHARED void sortList(int count) {
  count <= kThreads ? sortShortList(workspace().list, count) : sortLongList(count);
  Stopwatch::lap(Stage::kSort);
}

/// The sorted list's tokens that reach `floor` and have less than `goalOf(total)` before them.
/// One warp does a short list, where barriers would cost more than they share.
template <bool kShort, class GoalOf>
TD_SHARED Tally listPrefix(int count, Rank floor, Scale scale, GoalOf goal_of) {
  Workspace& space = workspace();
  if (!kShort || warpIndex() == 0) {
    const int each = divideUp(count, kShort ? kLanes : kThreads);
    const int begin = threadIndex() * each;
    const int end = smaller(begin + each, count);
    Mass own = 0;
#pragma unroll 2
    for (int i = begin; i < end; ++i) own += scale.weight(valueOf(space.list[i]));
    Prefix<Mass> prefix{};
    if constexpr (kShort) {
      const Mass through = warpPrefix(own);
      prefix = {through - own, __shfl_sync(kAllLanes, through, kLanes - 1)};
    } else {
      prefix = blockPrefix(own);
    }
    const Mass goal = goal_of(prefix.total);

    Tally kept{begin, prefix.before};
#pragma unroll 1
    for (; kept.count < end && kept.mass < goal && space.list[kept.count] >= floor; ++kept.count) {
      kept.mass += scale.weight(valueOf(space.list[kept.count]));
    }
    const uint32_t keeper = kept.count > begin ? threadIndex() : 0;
    if (threadIndex() == static_cast<int>(kShort ? WarpMax{}(keeper) : blockMax(keeper)))
      space.kept = kept;
  }
  __syncthreads();
  Stopwatch::lap(Stage::kTrim);
  return space.kept;
}

}  // namespace tokendraw::kernels::cuda
