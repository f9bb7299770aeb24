// Exact selection by count or by mass: a histogram finds the bin where the prefix ends, and that
// bin is sorted, or split again if it is too large.
#pragma once

#include "kernels/draw/cuda/bins.cuh"
#include "kernels/draw/cuda/list.cuh"
#include "kernels/draw/decide.h"

namespace tokendraw::kernels::cuda {

/// Sorts the tokens of a range of bins, which must fit, into the list. Returns their number.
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
  const int count = shared ? mergeTeamLists() : smaller(space.list_count, kListCapacity);
  sortList(count);
  return count;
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
      listBins<Reader>(view, bins, end.bin, end.bin);
      return workspace().list[count - 1];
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
      const Tally last = listPrefix(listed, 0, scale, [&](Mass) { return goal - before.mass; });
      return {space.list[last.count - 1], {before.count + last.count, before.mass + last.mass}};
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

/// A value that at least `count` tokens reach, and few more: it is found among the tile maxima
/// and, since the best tokens tend to share tiles, the lane maxima of each warp's best tile.
template <class Reader>
TD_SHARED float scoutForBest(const Reader& reader, View view, float top, int count) {
  const Bins bins = Bins::byDistance(top, kUnmasked);
  const int tiles = reader.row().tiles;
  constexpr uint32_t kTileBits = 2 * tileCount(kMaxVocabSize) - 1;
  uint32_t highest = 0;
  forOwnTiles(tiles, [&](int tile) {
    highest = larger(highest, (keyOf(maximumOf(view, tile)) | kTileBits) - tile);
  });
  const auto lead = static_cast<int>(~WarpMax{}(highest)&kTileBits);
  const Several<int, 1> group{groupOfLane(lead)};
  const auto loaded = reader.load(group);
  clearBinCounts();
  if (threadIndex() == 0) workspace().list_count = 0;
  __syncthreads();
  forOwnTiles(tiles, [&](int tile) {
    if (tile != lead) countValue(bins, maximumOf(view, tile));
  });
  countValue(bins, reader.valuesOf(loaded, group).at[0].maximum());
  return valueOf(floorOfCounted(bins, count));
}

/// Sorts the best `count` tokens, or all that are not masked, into the list, and returns their
/// number. It gives up, with 0, on more tokens than it can sort quickly.
template <class Reader>
TD_SHARED int listBestQuickly(const Reader& reader, View view, float top, int count) {
  const float least = scoutForBest(reader, view, top, count);
  const auto wanted = [&](int tile) { return maximumOf(view, tile) >= least; };
  Workspace& space = workspace();
  const int groups = gatherGroups(reader, kLargestInt, wanted, [&](int) { return least; });
#pragma unroll 1
  for (int i = threadIndex(); i < groups && groups <= kGroupCapacity; i += kThreads) {
    const int group = space.groups[i];
    const Values values = reader.read(group);
    uint32_t reaching = 0;
#pragma unroll
    for (int n = 0; n < kPerLane; ++n) reaching |= values.at[n] >= least ? 1U << n : 0;
    int at = atomicAdd(&space.list_count, __popc(reaching));
    if (at > kThreads) break;
#pragma unroll
    for (int n = 0; n < kPerLane; ++n) {
      if ((reaching >> n & 1) != 0) space.list[at++] = rankOf(values.at[n], group * kPerLane + n);
    }
  }
  __syncthreads();
  forgetGroups();
  const int found = space.list_count;
  if (found == 0 || found > kThreads) return 0;
  sortShortList(found);
  return smaller(count, found);
}

/// The same for any count that the list holds.
template <class Reader>
__device__ __noinline__ int listBestExactly(View view, float top, int count) {
  const Rank floor = cutByCount<Reader>(view, top, count);
  return listBins<Reader>(view, Bins::byDistance(top, floor), 0, kBins - 1);
}

}  // namespace tokendraw::kernels::cuda
