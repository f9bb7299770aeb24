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

/// The same for a count of up to `kWarps`, from the best tile of each warp alone.
TD_SHARED float scoutForFew(View view, int count) {
  float own = -kInfinity;
  forOwnTiles(workspace().row.tiles, [&](int tile) { own = fmaxf(own, maximumOf(view, tile)); });
  const uint32_t key = acrossWarps(WarpMax{}(keyOf(own)));
  int reaching = 0;
#pragma unroll
  for (int warp = 0; warp < kWarps; ++warp)
    reaching += __shfl_sync(kAllLanes, key, warp) >= key ? 1 : 0;
  return valueOfKey(WarpMax{}(reaching >= count ? key : 0));
}

template <class Reader>
TD_SHARED Rank floorForBest(const Reader& reader, View view, float top, int count) {
  return floorAt(count <= kWarps ? scoutForFew(view, count)
                                 : scoutForBest(reader, view, top, count));
}

/// The floor of the ties at the top up to the end of their first tile, if those are `count` or
/// more. It spares a row of equal logits, as padding often is, several rounds.
template <class Reader>
TD_SHARED Rank floorOfTiedTop(const Reader& reader, View view, float top, int count) {
  const int tile = tileOf(tokenOf(peakOfTiles(view, reader.row().tiles)));
  const Rank floor = rankOf(top, (tile + 1) * kTileSize - 1);
  const uint32_t own =
      countOf(reader.read(groupOfLane(tile)), Consecutive{firstTokenOfLane(tile)}, floor);
  return static_cast<int>(WarpSum{}(own)) >= count ? floor : kNoToken;
}

/// A floor that about `count` tokens reach, from the maxima of an even sample of the groups.
template <class Reader>
__device__ __noinline__ Rank sampleForBest(View view, float top, int count) {
  constexpr int kAtOnce = 4;
  constexpr int kMostGroupsForOneRound = 12000;
  const Reader reader(workspace().row, view);
  const int groups = reader.row().tiles * kLanes;
  if (groups * kPerLane <= kListCapacity) return kUnmasked;
  const int sampled = (groups > kMostGroupsForOneRound ? 2 : 1) * kAtOnce * kThreads;
  const float spacing = static_cast<float>(groups) / static_cast<float>(sampled);
  const Bins bins = Bins::byDistance(top, kUnmasked);
  clearBinCounts();
  __syncthreads();
  TD_FOR (int first = threadIndex(); first < sampled; first += kAtOnce * kThreads) {
    Several<int, kAtOnce> chosen;
#pragma unroll
    for (int n = 0; n < kAtOnce; ++n)
      chosen.at[n] = static_cast<int>(static_cast<float>(first + n * kThreads) * spacing);
    const auto values = reader.valuesOf(reader.load(chosen), chosen);
#pragma unroll
    for (const Values& group : values.at) countValue(bins, group.maximum());
  }
  const float share = 1 - expf(-static_cast<float>(count) / static_cast<float>(groups));
  return floorOfCounted(bins, static_cast<int>(share * static_cast<float>(sampled)) + 1);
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
  const Collected found = collect(reader, view, floorForBest(reader, view, top, count), kThreads);
  if (!found.whole) return 0;
  sortShortList(workspace().list, found.count);
  return smaller(count, found.count);
}

/// For steps that the blocks of a team would not take alike. Only the first block returns.
TD_SHARED void leaveTeam() {
  if (workspace().team_size == 1) return;
  clusterSync();
  if (clusterRank() != 0) asm volatile("exit;");
  if (threadIndex() == 0) workspace().team_size = 1;
}

/// Lists, in no order, all tokens of a floor that the best `count` reach, and returns their number.
/// Whatever tokens fill the list give a floor that is sure to be low enough, and usually much
/// higher than the last.
template <class Reader>
__device__ __noinline__ int collectBest(View view, float top, int count) {
  constexpr int kMostTries = 5;
  constexpr float kTiedSpread = 0x1p-8F;
  constexpr int kRoom = kListCapacity - kPerLane;
  const Reader reader(workspace().row, view);
  int aim = count + count / 5 + 200;
  __syncthreads();
  Rank floor = count <= kThreads ? floorForBest(reader, view, top, count)
                                 : sampleForBest<Reader>(view, top, aim);
  if (count <= kTileSize && top - valueOf(floor) < kTiedSpread)
    floor = larger(floor, floorOfTiedTop(reader, view, top, count));
#pragma unroll 1
  for (int tries = 0; tries < kMostTries; ++tries) {
    const int shares = count > kThreads ? workspace().team_size : 1;
    Collected found = collect(reader, view, floor, kRoom, shares);
    if (shares > 1) {
      const bool whole = acrossTeam<WarpMax>(found.whole ? 0 : 1) == 0;
      found.count = mergeTeamLists(found.count);
      found.whole = whole && found.count < kListCapacity;
    }
    if (found.whole && (found.count >= count || floor == kUnmasked)) return found.count;
    if (!found.whole && found.count < count) break;
    if (found.whole) {
      floor = sampleForBest<Reader>(view, top, aim += aim / 2);
    } else {
      leaveTeam();
      floor = cutList(found.count, floor, top, count);
    }
    __syncthreads();
  }
  leaveTeam();
  floor = cutByCount<Reader>(view, top, count);
  return listBins<Reader>(view, Bins::byDistance(top, floor), 0, kBins - 1);
}

/// As `listBestQuickly`, for any count that the list holds.
template <class Reader>
__device__ __noinline__ int listBest(View view, float top, int count) {
  const int found = collectBest<Reader>(view, top, count);
  if (found > kThreads) {
    const Rank floor = cutList(found, kUnmasked, top, count);
    return holdList(found).sortInto(workspace().list, floor);
  }
  sortShortList(workspace().list, found);
  return smaller(count, found);
}

}  // namespace tokendraw::kernels::cuda
