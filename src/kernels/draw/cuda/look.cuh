// Second looks at the tiles that can matter.
#pragma once

#include "kernels/draw/cuda/reader.cuh"

namespace tokendraw::kernels::cuda {

/// The tiles of one round of this warp's share that a test picks.
class PickedTiles {
 public:
  static constexpr int kRound = kOwnTiles * kThreads;

  /// `wanted` must not pick the masked tile.
  template <class Wanted>
  TD_SHARED PickedTiles(int tiles, int base, Wanted wanted)
      : list_(workspace().picked_tiles[warpIndex()]) {
    const uint32_t lower_lanes = (1U << laneIndex()) - 1;
    __syncwarp();
#pragma unroll
    for (int n = 0; n < kOwnTiles; ++n) {
      const int tile = smaller(base + tileAt(laneIndex()) + n * kThreads, tiles);
      const bool picked = wanted(tile);
      const uint32_t lanes = __ballot_sync(kAllLanes, picked);
      if (picked) list_[count_ + __popc(lanes & lower_lanes)] = static_cast<uint16_t>(tile);
      count_ += __popc(lanes);
    }
    if (laneIndex() < 8) list_[count_ + laneIndex()] = static_cast<uint16_t>(tiles);
    __syncwarp();
  }

  TD_SHARED int count() const { return count_; }

  /// This lane's group in each of the tiles from `first` on. Eight masked tiles follow the last.
  template <int kCount>
  TD_SHARED Several<int, kCount> groups(int first) const {
    Several<int, kCount> made;
#pragma unroll
    for (int n = 0; n < kCount; ++n) made.at[n] = groupOfLane(list_[first + n]);
    return made;
  }

 private:
  uint16_t* list_;
  int count_ = 0;
};

/// Calls `visit(first_token, values)` for each group of the tiles that `wanted` picks, and for some
/// masked groups.
template <int kBatch, class Reader, class Wanted, class Visit>
TD_SHARED void lookAtTiles(const Reader& reader, Wanted wanted, Visit visit) {
  const int tiles = reader.row().tiles;
#pragma unroll 1
  for (int base = 0; base < tiles; base += PickedTiles::kRound) {
    const PickedTiles picked(tiles, base, wanted);
    auto next_groups = picked.groups<kBatch>(0);
    auto next = reader.load(next_groups);
#pragma unroll 1
    for (int at = 0; at < picked.count(); at += kBatch) {
      const auto groups = next_groups;
      const auto loaded = next;
      next_groups = picked.groups<kBatch>(at + kBatch);
      next = reader.load(next_groups);
      const auto values = reader.valuesOf(loaded, groups);
#pragma unroll
      for (int n = 0; n < kBatch; ++n) visit(groups.at[n] * kPerLane, values.at[n]);
    }
  }
}

/// Lists in `groups` those groups of the picked tiles that may reach `least_of(tile)`, and returns
/// their number, or one beyond the room if it is full. It returns -1 if a warp has over
/// `most_tiles` tiles. A barrier, `forgetGroups` and another barrier must follow before the block
/// gathers again.
template <class Reader, class Wanted, class LeastOf>
TD_SHARED int gatherGroups(const Reader& reader, int most_tiles, Wanted wanted, LeastOf least_of) {
  constexpr int kBatch = 4;
  Workspace& space = workspace();
  const uint32_t lower_lanes = (1U << laneIndex()) - 1;
  bool crowded = false;
  int base = 0;
#pragma unroll 1
  do {
    const PickedTiles picked(reader.row().tiles, base, wanted);
    crowded |= picked.count() > most_tiles;
#pragma unroll 1
    for (int at = 0; at < picked.count() && !crowded; at += kBatch) {
      const auto groups = picked.groups<kBatch>(at);
      auto loaded = reader.load(groups);
      reader.addPending(loaded.edits, groups);
      const auto logits = reader.settleRoughly(loaded.logits, groups);
      bool reaches[kBatch];
      int place[kBatch];
      int count = 0;
#pragma unroll
      for (int n = 0; n < kBatch; ++n) {
        reaches[n] = reader.mayReach(logits.at[n], loaded.edits.at[n],
                                     least_of(tileOf(groups.at[n] * kPerLane)));
        const uint32_t lanes = __ballot_sync(kAllLanes, reaches[n]);
        place[n] = count + __popc(lanes & lower_lanes);
        count += __popc(lanes);
      }
      int begin = laneIndex() == 0 ? addInShared(space.group_count, count) : 0;
      begin = __shfl_sync(kAllLanes, begin, 0);
#pragma unroll
      for (int n = 0; n < kBatch; ++n) {
        if (reaches[n] && begin + place[n] < kGroupCapacity)
          space.groups[begin + place[n]] = groups.at[n];
      }
      if (begin > kGroupCapacity) break;
    }
  } while ((base += PickedTiles::kRound) < reader.row().tiles);
  crowded = BlockWorkers::any(crowded);
  Stopwatch::lap(Stage::kGather);
  if (crowded) return -1;
  return space.group_count;
}

TD_SHARED void forgetGroups() {
  if (threadIndex() == 0) workspace().group_count = 0;
}

inline constexpr int kFewTiles = 6 * kWarps;

/// Whether this thread's tiles fall to its block, when that many of the team share a look.
TD_SHARED bool inOwnShare(int sharers) {
  return ((laneIndex() ^ clusterRank()) & (sharers - 1)) == 0;
}

struct EveryTile {
  TD_SHARED bool operator()(int /*tile*/) const { return true; }
};

/// A look at the tiles that reach a floor and are `included`. If there are many, the team's blocks
/// take a share each, and the result says so.
template <class Reader, int kBatch = 2, class Visit, class Included = EveryTile>
TD_SHARED bool lookFrom(View view, Rank floor, Visit visit, Included included = {}) {
  const Reader reader(workspace().row, view);
  const int tiles = reader.row().tiles;
  const Threshold threshold(floor);
  const auto reaches = [&](int tile) {
    return threshold.reaches(maximumOf(view, tile), tile) & included(tile);
  };
  int sharers = workspace().team_size;
  if (sharers > 1) {
    bool any = false;
    forOwnTiles(tiles, [&](int tile) { any |= reaches(tile); });
    if (__syncthreads_count(any ? 1 : 0) <= kFewTiles) sharers = 1;
  }
  const bool own_share = inOwnShare(sharers);
  const auto wanted = [&](int tile) { return own_share & reaches(tile); };
  lookAtTiles<kBatch>(reader, wanted, visit);
  return sharers > 1;
}

/// The rank of the highest maximum, with the first id of its first tile.
TD_SHARED Rank peakOfTiles(View view, int tiles) {
  Rank highest = 0;
  forOwnTiles(tiles, [&](int tile) {
    highest = larger(highest, rankOf(maximumOf(view, tile), tile * kTileSize));
  });
  return blockMax(highest);
}

/// The best token of the tile that `peak` names.
template <class Reader>
TD_SHARED Rank rankOfBest(const Reader& reader, Rank peak) {
  const int tile = tileOf(tokenOf(peak));
  const int index = reader.read(groupOfLane(tile)).find(valueOf(peak));
  const int token = index < kPerLane ? firstTokenOfLane(tile) + index : reader.row().vocab_size - 1;
  return rankOf(valueOf(peak), __reduce_min_sync(kAllLanes, token));
}

/// Calls `visit(value, rank)` for each token of a range of ranks that has few.
template <class Reader, class Visit>
TD_SHARED bool lookAtTokens(View view, Rank floor, Rank ceiling, Visit visit) {
  const float least = valueOf(floor);
  const float most = valueOf(ceiling);
  const auto visit_group = [&](int first, const Values& values) {
    uint32_t near = 0;
#pragma unroll
    for (int i = 0; i < kPerLane; ++i)
      near |= values.at[i] >= least && values.at[i] <= most ? 1U << i : 0;
    while (near != 0) {
      const int at = highestBit(near);
      near ^= 1U << at;
      const float value = values.pick(at);
      const Rank rank = rankOf(value, first + at);
      if (rank >= floor && rank <= ceiling) visit(value, rank);
    }
  };
  return lookFrom<Reader>(view, floor, visit_group);
}

/// Reduces what the threads found in a look.
template <class WarpReduce>
TD_SHARED uint64_t reduceLook(uint64_t value, bool shared) {
  value = WarpReduce{}(acrossWarps(WarpReduce{}(value)));
  Stopwatch::lap(Stage::kSum);
  return shared ? acrossTeam<WarpReduce>(value) : value;
}

}  // namespace tokendraw::kernels::cuda
