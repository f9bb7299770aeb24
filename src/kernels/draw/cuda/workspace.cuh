// A block's shared memory. It is all the scratch that a draw needs.
#pragma once

#include "kernels/draw/plan.h"
#include "kernels/draw/weights.h"
#include "kernels/hopper.cuh"

namespace tokendraw::kernels::cuda {

inline constexpr int kBins = 2 * kThreads;
inline constexpr int kListCapacity = 4 * kThreads;
/// A look at no more tiles than this is not worth sharing among a team.
inline constexpr int kFewTiles = 4 * kWarps;

static_assert(kListCapacity >= kMaxListed);

struct alignas(8) WarpReport {
  uint32_t unmasked;
  uint32_t unused;
};

struct Located {
  Mass before;
  int bin;
};

struct alignas(16) Workspace {
  RowPlan plan;
  Floats logits;
  int vocab_size;
  int tiles;
  /// How many of the cluster's blocks stay to decide the row. All take the same steps, and they
  /// share the looks at many tiles.
  int team_size;
  int team_round;
  Mailbox mailbox;

  int wanted_count;
  int own_count;
  int list_count;
  Located located;
  uint16_t few_tiles[kFewTiles];
  uint64_t team_values[2][kMaxClusterSize];
  WarpReport reports[kMaxClusterSize * kWarps];
  uint32_t bin_counts[kBins];
  union {
    uint32_t bin_masses[2][kBins];  ///< Low and high words.
    Rank list[kListCapacity];
  };

  // One array per tile follows for each of: summaries, clocks, own tiles, raw summaries.
  static constexpr int paddedTiles(int tiles) { return divideUp(tiles, 4) * 4; }
  static constexpr int kBytesBeforeRaw =
      sizeof(TileSummary) + sizeof(RoughTileClock) + sizeof(uint16_t);

  static constexpr size_t bytes(int vocab_size, bool raw) {
    const size_t per_tile = kBytesBeforeRaw + (raw ? sizeof(TileSummary) : 0);
    return sizeof(Workspace) + per_tile * paddedTiles(tileCount(vocab_size));
  }

  TD_SHARED TileSummary* summaries(View view) {
    return perTile<TileSummary>(view == View::kRaw ? kBytesBeforeRaw : 0);
  }
  TD_SHARED RoughTileClock* clocks() { return perTile<RoughTileClock>(sizeof(TileSummary)); }
  TD_SHARED uint16_t* ownTiles() {
    return perTile<uint16_t>(sizeof(TileSummary) + sizeof(RoughTileClock));
  }

 private:
  template <class T>
  TD_SHARED T* perTile(int bytes_before) {
    return reinterpret_cast<T*>(reinterpret_cast<char*>(this + 1) +
                                bytes_before * paddedTiles(tiles));
  }
};

TD_SHARED Workspace& workspace() {
  extern __shared__ uint4 dynamic_shared[];
  return *reinterpret_cast<Workspace*>(dynamic_shared);
}

/// Calls `visit` for this thread's share of the tiles. Neighbouring tiles, which likely tokens
/// crowd, go to different warps; a warp's lanes use different banks.
template <class Visit>
TD_SHARED void forOwnTiles(Visit visit) {
  const int tiles = workspace().tiles;
  const int first = laneIndex() * kWarps + (warpIndex() + laneIndex()) % kWarps;
#pragma unroll 1
  for (int tile = first; tile < tiles; tile += kThreads) visit(tile);
}

/// Reduces a value that all threads of a block hold over the team's blocks.
template <class WarpReduce>
TD_SHARED uint64_t acrossTeam(uint64_t value) {
  Workspace& space = workspace();
  // A block may be a round ahead of another, but not two.
  auto& values = space.team_values[space.team_round % 2];
  if (threadIndex() < space.team_size) inBlock(values[clusterRank()], threadIndex()) = value;
  clusterSync();
  if (threadIndex() == 0) ++space.team_round;
  return WarpReduce{}(laneIndex() < space.team_size ? values[laneIndex()] : 0);
}

}  // namespace tokendraw::kernels::cuda
