// Listing a row's best tokens: find a floor that few more reach, collect those, and sort them.
#pragma once

#include "kernels/draw/cuda/select.cuh"

namespace tokendraw::kernels::cuda {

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
  __syncthreads();
  forOwnTiles(tiles, [&](int tile) {
    if (tile != lead) countValue(bins, maximumOf(view, tile));
  });
  countValue(bins, reader.valuesOf(loaded, group).at[0].maximum());
  return valueOf(floorOfCounted(bins, count));
}

/// A floor that somewhat more than `count` tokens are likely to reach, from an even sample.
template <class Reader>
TD_SHARED Rank sampleForBest(const Reader& reader, int count) {
  constexpr int kEach = 4;
  const int groups = reader.row().tiles * kLanes;
  if (groups * kPerLane <= kListCapacity) return kUnmasked;
  Several<int, kEach> sampled;
#pragma unroll
  for (int n = 0; n < kEach; ++n)
    sampled.at[n] = (n * kThreads + threadIndex()) * groups / (kEach * kThreads);
  const auto values = reader.valuesOf(reader.load(sampled), sampled);
  float highest = -kInfinity;
#pragma unroll
  for (const Values& group : values.at) highest = fmaxf(highest, group.maximum());
  Rank* list = workspace().list;
  list[threadIndex()] = rankOf(highest, threadIndex());
  __syncthreads();
  sortShortList(list, kThreads);
  const float per_thread =
      1.3F * static_cast<float>(kEach * (count + 100)) / static_cast<float>(groups);
  const int place = static_cast<int>(kThreads * (1 - expf(-per_thread))) + 3;
  return place < kThreads ? floorAt(valueOf(list[place])) : kUnmasked;
}

struct Collected {
  int count;
  bool whole;
};

/// Lists the tokens of a floor, unsorted, or as many of them as there is `room` for. A block takes
/// one of `shares` of the tiles.
template <class Reader>
TD_SHARED Collected collect(const Reader& reader, View view, Rank floor, int room, int shares = 1) {
  Workspace& space = workspace();
  const Threshold threshold(floor);
  const float least = valueOf(floor);
  Stopwatch::lap(Stage::kScout);
  if (threadIndex() == 0) space.list_count = 0;
  const auto wanted = [&](int tile) {
    return inOwnShare(shares) & threshold.reaches(maximumOf(view, tile), tile);
  };
  const int groups = gatherGroups(reader, kLargestInt, wanted, [&](int) { return least; });
#pragma unroll 1
  for (int i = threadIndex(); i < smaller(groups, kGroupCapacity); i += kThreads) {
    const int first = space.groups[i] * kPerLane;
    const Values values = reader.read(space.groups[i]);
    uint32_t reaching = 0;
#pragma unroll
    for (int n = 0; n < kPerLane; ++n)
      reaching |= threshold.admits(values.at[n], first + n) ? 1U << n : 0;
    int at = atomicAdd(&space.list_count, __popc(reaching));
    if (at > room) break;
#pragma unroll
    for (int n = 0; n < kPerLane; ++n) {
      if ((reaching >> n & 1) != 0) space.list[at++] = rankOf(values.at[n], first + n);
    }
  }
  __syncthreads();
  forgetGroups();
  Stopwatch::lap(Stage::kCollect);
  const int found = space.list_count;
  return {smaller(found, room), found <= room && groups <= kGroupCapacity};
}

/// Sorts the best `count` tokens, or all that are not masked, into the list, and returns their
/// number. It gives up, with 0, on more tokens than it can sort quickly.
template <class Reader>
TD_SHARED int listBestQuickly(const Reader& reader, View view, float top, int count) {
  const Collected found =
      collect(reader, view, floorAt(scoutForBest(reader, view, top, count)), kThreads);
  if (!found.whole) return 0;
  sortShortList(workspace().list, found.count);
  Stopwatch::lap(Stage::kSort);
  return smaller(count, found.count);
}

/// For steps that the blocks of a team would not take alike. Only the first block returns.
TD_SHARED void leaveTeam() {
  if (workspace().team_size == 1) return;
  clusterSync();
  if (clusterRank() != 0) asm volatile("exit;");
  if (threadIndex() == 0) workspace().team_size = 1;
}

/// The same for any count that the list holds. Whatever tokens fill it give a floor that is sure
/// to be low enough, and usually much higher than the last.
template <class Reader>
__device__ __noinline__ int listBest(View view, float top, int count) {
  constexpr int kMostTries = 5;
  constexpr int kRoom = kListCapacity - kPerLane;
  const Reader reader(workspace().row, view);
  __syncthreads();
  Rank floor = count <= kThreads ? floorAt(scoutForBest(reader, view, top, count))
                                 : sampleForBest(reader, count);
#pragma unroll 1
  for (int tries = 0; tries < kMostTries; ++tries) {
    const int shares = count > kThreads ? workspace().team_size : 1;
    Collected found = collect(reader, view, floor, kRoom, shares);
    if (shares > 1) {
      const bool whole = acrossTeam<WarpMax>(found.whole ? 0 : 1) == 0;
      found.count = mergeTeamLists(found.count);
      found.whole = whole && found.count < kListCapacity;
    }
    if (!found.whole && found.count < count) break;
    sortList(found.count);
    if (found.whole && (found.count >= count || floor == kUnmasked))
      return smaller(count, found.count);
    leaveTeam();
    floor = found.whole ? kUnmasked : workspace().list[count - 1];
    __syncthreads();
  }
  leaveTeam();
  floor = cutByCount<Reader>(view, top, count);
  return listBins<Reader>(view, Bins::byDistance(top, floor), 0, kBins - 1);
}

}  // namespace tokendraw::kernels::cuda
