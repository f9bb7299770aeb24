// A block's shared memory. It is all the scratch that a draw needs.
#pragma once

#include "kernels/draw/cuda/timeline.cuh"
#include "kernels/draw/plan.h"
#include "kernels/draw/weights.h"
#include "kernels/hopper.cuh"

namespace tokendraw::kernels::cuda {

inline constexpr int kBinsPerThread = 4;
inline constexpr int kBins = kBinsPerThread * kThreads;
inline constexpr int kListCapacity = 2048;
inline constexpr int kGroupCapacity = 2048;
/// How many tiles a thread takes at a time. Three cover vocabularies of up to 196,608 tokens.
inline constexpr int kOwnTiles = 3;

static_assert(kListCapacity >= 2 * kMaxListedBest);

struct alignas(16) RowShape {
  const void* logits;
  int vocab_size;
  int tiles;

  template <class Logit>
  TD_SHARED static RowShape of(const LogitRows& rows, int row) {
    return {static_cast<const Logit*>(rows.values.data) + row * rows.pitch, rows.vocab_size,
            tileCount(rows.vocab_size)};
  }
};

struct alignas(16) TileSummaries {
  TileSummary processed;
  TileSummary raw;

  TD_SHARED const TileSummary& of(View view) const { return view == View::kRaw ? raw : processed; }
};

/// What a warp tells the team beside its summaries.
struct alignas(16) WarpReport {
  uint32_t unmasked;
  // See lead.cuh.
  int32_t token;
  float score;
  float rival;
};

struct Located {
  Mass before;
  int bin;
};

/// The part that the kernel for short rows has too.
struct alignas(16) RowSpace {
  RowShape row;
  RowPlan plan;
  Draw draw;
  Tally kept;
  uint64_t job[84];
  Needs needs;
  /// How many of the cluster's blocks stay to decide the row. All take the same steps, and they
  /// share the looks at many tiles.
  int team_size;
};

struct alignas(16) Workspace : RowSpace {
  int team_round;
  Mailbox mailbox;

  uint32_t best_score_key;  ///< See early_race.cuh.
  int list_count;
  int group_count;  ///< 0 except while groups are gathered.
  Located located;
  uint64_t team_values[2][kMaxClusterSize];
  WarpReport reports[kMaxClusterSize * kWarps];
  /// Each warp's tiles for a look, and room to pad them.
  alignas(16) uint16_t picked_tiles[kWarps][kOwnTiles * kLanes + 8];
  int groups[kGroupCapacity];
  alignas(16) uint32_t bin_counts[kBins];
  union {
    alignas(16) uint32_t bin_masses[2][kBins];  ///< Low and high words.
    Rank list[kListCapacity];
  };

  // Two arrays follow, with an element per tile and then one for a masked tile.
  static constexpr size_t bytes(int vocab_size) {
    constexpr size_t kPerTile = sizeof(TileSummaries) + sizeof(RoughTileClock);
    return sizeof(Workspace) + kPerTile * (tileCount(vocab_size) + 1);
  }
  TD_SHARED TileSummaries* summaries() { return reinterpret_cast<TileSummaries*>(this + 1); }
  TD_SHARED RoughTileClock* clocks(int tiles) {
    return reinterpret_cast<RoughTileClock*>(summaries() + tiles + 1);
  }

  TD_SHARED void start(const RowShape& shape) {
    team_round = group_count = 0;
    summaries()[shape.tiles] = {{-kInfinity, 0}, {-kInfinity, 0}};
    clocks(shape.tiles)[shape.tiles] = {bitsOf(1.0F)};
  }
};

TD_SHARED RowSpace& rowSpace() {
  extern __shared__ uint4 dynamic_shared[];
  return *reinterpret_cast<RowSpace*>(dynamic_shared);
}

TD_SHARED Workspace& workspace() { return static_cast<Workspace&>(rowSpace()); }

TD_SHARED float maximumOf(View view, int tile) {
  return workspace().summaries()[tile].of(view).maximum;
}

/// The tile at one place of this warp's share. Neighbouring tiles, which likely tokens crowd, go to
/// different warps, and rotating by the place spreads a warp over the banks.
TD_SHARED int tileAt(uint32_t place) {
  return static_cast<int>(place * kWarps + (warpIndex() + place) % kWarps);
}

/// Calls `visit` for this thread's share of the tiles, and perhaps for the masked
/// tile after the last.
template <class Visit>
TD_SHARED void forOwnTiles(int tiles, Visit visit) {
  const int own = tileAt(laneIndex());
  int base = 0;
#pragma unroll 1
  do {
#pragma unroll
    for (int n = 0; n < kOwnTiles; ++n) visit(smaller(base + own + n * kThreads, tiles));
    base += kOwnTiles * kThreads;
  } while (base < tiles);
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
  Stopwatch::lap(Stage::kTeam);
  return WarpReduce{}(laneIndex() < space.team_size ? values[laneIndex()] : 0);
}

}  // namespace tokendraw::kernels::cuda
