// Exact selection by count or by mass: a histogram finds the bin where the prefix ends, and that
// bin is listed and cut, or split again if it is too large.
#pragma once

#include "kernels/draw/cuda/bins.cuh"
#include "kernels/draw/cuda/held.cuh"
#include "kernels/draw/cuda/list.cuh"
#include "kernels/draw/decide.h"

namespace tokendraw::kernels::cuda {

/// Lists the tokens of a range of bins, which must fit, in no order. Returns their number.
template <class Reader>
__device__ __noinline__ int listBins(View view, Bins bins, int first, int last) {
  Workspace& space = workspace();
  if (threadIndex() == 0) space.list_count = 0;
  __syncthreads();
  const auto visit = [&](float value, Rank rank) {
    const int bin = bins.of(value, rank);
    // The bound holds unless the caller changes the logits under a running step.
    if (bin >= first && bin <= last)
      space.list[atomicAdd(&space.list_count, 1) % kListCapacity] = rank;
  };
  const bool shared = lookAtTokens<Reader>(view, bins.floorOf(last), bins.ceilingOf(first), visit);
  __syncthreads();
  Stopwatch::lap(Stage::kCollect);
  const int count = smaller(space.list_count, kListCapacity);
  return shared ? mergeTeamLists(count) : count;
}

/// Bins for just the tokens of one bin.
template <class Reader>
__device__ __noinline__ Bins splitBin(View view, Bins bins, int bin) {
  Rank highest = 0;
  Rank lowest = ~Rank{0};
  const auto visit = [&](float value, Rank rank) {
    if (bins.of(value, rank) != bin) return;
    highest = larger(highest, rank);
    lowest = smaller(lowest, rank);
  };
  const bool shared = lookAtTokens<Reader>(view, bins.floorOf(bin), bins.ceilingOf(bin), visit);
  lowest = ~reduceLook<WarpMax>(~lowest, shared);
  return Bins::byRank(lowest, reduceLook<WarpMax>(highest, shared));
}

/// The floor of the best `count` tokens of `bins`, or `kNoToken` if they have fewer.
template <class Reader>
__device__ __noinline__ Rank cutWithin(View view, Bins bins, int count) {
  while (true) {
    countIntoBins<Reader>(view, bins);
    const Located end = locateCount(count);
    if (end.bin == kBins) return kNoToken;
    count -= static_cast<int>(end.before);
    if (workspace().bin_counts[end.bin] <= kListCapacity) {
      return cutList(listBins<Reader>(view, bins, end.bin, end.bin), bins.floorOf(end.bin),
                     valueOf(bins.ceilingOf(end.bin)), count);
    }
    bins = splitBin<Reader>(view, bins, end.bin);
  }
}

/// The shortest prefix of `bins` whose mass reaches `goal`, or else all of them.
template <class Reader>
__device__ __noinline__ Cut cutByMass(Bins bins, Scale scale, Mass goal) {
  Workspace& space = workspace();
  Tally before{};
  while (true) {
    weighIntoBins<Reader>(bins, scale);
    const Located end = locate(goal - before.mass, [&](int bin) { return massOfBin(space, bin); });
    uint32_t count = 0;
    forOwnBins([&](int bin) { count += bin < end.bin ? space.bin_counts[bin] : 0; });
    before = {before.count + static_cast<int32_t>(blockSum(count)), before.mass + end.before};
    if (end.bin == kBins) return {bins.floor, before};
    if (space.bin_counts[end.bin] <= kListCapacity) {
      const int listed = listBins<Reader>(View::kProcessed, bins, end.bin, end.bin);
      const Cut last = holdList(listed).cutByMass(
          bins.floorOf(end.bin), valueOf(bins.ceilingOf(end.bin)), scale, goal - before.mass);
      return {last.floor, {before.count + last.tally.count, before.mass + last.tally.mass}};
    }
    bins = splitBin<Reader>(View::kProcessed, bins, end.bin);
  }
}

TD_SHARED void countValue(const Bins& bins, float value) {
  if (value > -kInfinity) atomicAdd(&workspace().bin_counts[bins.ofDistance(value)], 1);
}

/// A floor that `count` of the counted values reach, or else the lowest.
TD_SHARED Rank floorOfCounted(const Bins& bins, int count) {
  __syncthreads();
  return bins.floorOf(smaller(locateCount(count).bin, kBins - 1));
}

/// The floor of the best `count` tokens.
template <class Reader>
__device__ __noinline__ Rank cutByCount(View view, float top, int count) {
  const Bins all = Bins::byDistance(top, kUnmasked);
  Bins bins = all;
  __syncthreads();
  if (const int tiles = tilesForBest(count, workspace().row.tiles); tiles > 0) {
    clearBinCounts();
    __syncthreads();
    forOwnTiles(workspace().row.tiles, [&](int tile) { countValue(all, maximumOf(view, tile)); });
    bins.floor = floorOfCounted(all, tiles);
  }
  Rank cut = cutWithin<Reader>(view, bins, count);
  if (cut == kNoToken && bins.floor != kUnmasked) cut = cutWithin<Reader>(view, all, count);
  return larger(cut, kUnmasked);
}

}  // namespace tokendraw::kernels::cuda
