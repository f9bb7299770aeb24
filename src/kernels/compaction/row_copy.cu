// A block copies one piece of a group of target rows, and reads it once for all rows of the group
// that share a source. The order of the blocks lets the other groups find it in L2.
#include <algorithm>

#include "kernels/compaction/row_copy.h"
#include "kernels/task.cuh"
#include "utils/check.h"

namespace tokendraw::kernels {
namespace {

using namespace cuda;

/// Groups grow only while there are this many blocks, so that the last wave is a small share.
constexpr int64_t kEnoughBlocks = 8192;

/// Memory is quicker when a long read is followed by writes alone. So a source too large to
/// stay in L2 goes out in runs of at most `kRunBytes`, each to all its rows before the next.
constexpr int64_t kLargeSourceBytes = 8 << 20;
constexpr int64_t kRunBytes = 4 << 20;
constexpr int64_t kLongRowBytes = 256 << 10;

constexpr int64_t partsOf(int64_t count, int64_t size) { return (count + size - 1) / size; }

/// A copy's sizes in words. Blocks go through a run's pieces, then the groups, then the runs.
struct Grid {
  int64_t row_words;
  int64_t segment_words;
  int64_t pitch;
  int64_t target_row_words;
  int32_t group_rows;
  int32_t groups;
  int32_t run_pieces;
};

/// A target row and its source, which is negative if there is nothing to copy.
struct Route {
  int32_t row;
  int32_t source;
};

/// The route with `rank` others before it in the order of their sources, for at most one target row
/// to a thread. A search over the bits costs less than a sort in a kernel of its own.
TD_SHARED Route routeOfRank(const RowMap& map, int32_t rank) {
  const int32_t source = threadIndex() < map.target_rows ? map.sourceOf(threadIndex()) : -1;
  // Any order is correct, so rows that look sorted need no search.
  const int32_t previous = __shfl_up_sync(kAllLanes, source, 1);
  if (!BlockWorkers::any(inRange(source, larger(previous, 0)))) return {rank, map.sourceOf(rank)};
  if (__syncthreads_count(source >= 0 ? 1 : 0) <= rank) return {0, -1};
  const uint32_t key = source >= 0 ? static_cast<uint32_t>(source) * kThreads + threadIdx.x : ~0U;
  uint32_t found = 0;
  for (uint32_t bit = 1U << highestBit(map.source_rows * uint32_t{kThreads} - 1); bit != 0;
       bit /= 2) {
    if (__syncthreads_count(key < (found | bit) ? 1 : 0) <= rank) found |= bit;
  }
  return {static_cast<int32_t>(found % kThreads), static_cast<int32_t>(found / kThreads)};
}

/// Lane i of each warp gets row i of the group.
template <bool kBySource>
TD_SHARED Route routeOfLane(const RowMap& map, const Grid& grid, int32_t group) {
  const bool used = laneIndex() < grid.group_rows;
  if constexpr (kBySource) {
    const Route route = routeOfRank(map, group);
    return {route.row, used ? route.source : -1};
  } else {
    const int32_t row = group * grid.group_rows + laneIndex();
    return {row, used && row < map.target_rows ? map.sourceOf(row) : -1};
  }
}

/// Lets L2 drop the target before the source.
template <class Word>
TD_SHARED void storeOnce(Word* to, Word word) {
#ifdef __NVCC__
  __stcs(to, word);
#else  // Clang lacks it.
  *to = word;
#endif
}

TD_SHARED void reportBadIndices(const RowMap& map, int32_t* error) {
  bool bad = map.badSize();
  for (int32_t row = threadIndex(); row < map.target_rows; row += kThreads)
    bad |= map.sourceOf(row) == RowMap::kBad;
  bad = BlockWorkers::any(bad);
  if (threadIndex() == 0) *error = bad ? 1 : 0;
}

template <class Word, int kWords, bool kBySource = false>
__global__ void __launch_bounds__(kThreads) copyRows(const RowCopy copy, const Grid grid) {
  const uint32_t run_and_group = blockIdx.x / grid.run_pieces;
  const int64_t piece =
      run_and_group / grid.groups * grid.run_pieces + blockIdx.x % grid.run_pieces;
  const int64_t first = piece * kWords * kThreads + threadIndex();
  const auto inside = [&](int i) { return first + i * kThreads < grid.row_words; };
  int64_t offsets[kWords];
#pragma unroll
  for (int i = 0; i < kWords; ++i) {
    offsets[i] = first + i * kThreads;
    if (grid.pitch != grid.segment_words && inside(i))
      offsets[i] += offsets[i] / grid.segment_words * (grid.pitch - grid.segment_words);
  }
  awaitPreviousKernel();
  letNextKernelStart();
  if (blockIdx.x == 0 && copy.error != nullptr) reportBadIndices(copy.map, copy.error);

  const Route own = routeOfLane<kBySource>(copy.map, grid, run_and_group % grid.groups);
  for (uint32_t waiting = __ballot_sync(kAllLanes, own.source >= 0); waiting != 0;) {
    const int32_t source = __shfl_sync(kAllLanes, own.source, highestBit(waiting));
    const Word* from = reinterpret_cast<const Word*>(copy.source) + source * grid.row_words + first;
    Word words[kWords];
#pragma unroll
    for (int i = 0; i < kWords; ++i) words[i] = inside(i) ? from[i * kThreads] : Word{};
    uint32_t takers = __ballot_sync(kAllLanes, own.source == source);
    for (waiting &= ~takers; takers != 0; takers ^= 1U << highestBit(takers)) {
      Word* to = reinterpret_cast<Word*>(copy.target) +
                 __shfl_sync(kAllLanes, own.row, highestBit(takers)) * grid.target_row_words;
#pragma unroll
      for (int i = 0; i < kWords; ++i) {
        if (inside(i)) storeOnce(to + offsets[i], words[i]);
      }
    }
  }
}

template <class Word, int kWords, bool kBySource = false>
void launchWith(const RowCopy& copy, Stream stream) {
  constexpr int64_t kBytes = sizeof(Word);
  constexpr int64_t kPieceWords = kWords * kThreads;
  const int64_t row_words = copy.segments * copy.segment_bytes / kBytes;
  // Even an empty copy has a block, which reports on the indices.
  const int64_t pieces = std::max<int64_t>(1, partsOf(row_words, kPieceWords));
  const int32_t rows = std::max(1, copy.map.target_rows);
  const auto group_rows = static_cast<int32_t>(
      kBySource ? 1
                : std::bit_floor(std::clamp<uint64_t>(rows * pieces / kEnoughBlocks, 1, kLanes)));
  const int64_t runs = kBySource ? partsOf(row_words * kBytes, kRunBytes) : pieces;
  const Grid grid{.row_words = row_words,
                  .segment_words = copy.segment_bytes / kBytes,
                  .pitch = copy.pitch / kBytes,
                  .target_row_words = copy.segments * copy.pitch / kBytes,
                  .group_rows = group_rows,
                  .groups = divideUp(rows, group_rows),
                  .run_pieces = static_cast<int32_t>(partsOf(pieces, runs))};
  const int64_t blocks = runs * grid.groups * grid.run_pieces;
  require(blocks <= kLargestInt, "a copy of ", rows, " rows of ", row_words * kBytes,
          " bytes is too large");
  launchEarly(copyRows<Word, kWords, kBySource>, {blocks}, stream, copy, grid);
}

}  // namespace

void launch(const RowCopy& copy, Stream stream) {
  // The widest word that every address is aligned to.
  const uint64_t bits = reinterpret_cast<uintptr_t>(copy.source) |
                        reinterpret_cast<uintptr_t>(copy.target) | copy.segment_bytes | copy.pitch;
  const int64_t row_bytes = copy.segments * copy.segment_bytes;
  const bool by_source = copy.map.target_rows <= kThreads && row_bytes >= kLongRowBytes &&
                         copy.map.source_rows * row_bytes >= kLargeSourceBytes;
  if (bits % 16 == 0 && by_source) return launchWith<uint4, 4, true>(copy, stream);
  if (bits % 16 == 0) return launchWith<uint4, 2>(copy, stream);
  if (bits % 4 == 0) return launchWith<uint32_t, 8>(copy, stream);
  if (bits % 2 == 0) return launchWith<uint16_t, 8>(copy, stream);
  launchWith<uint8_t, 8>(copy, stream);
}

}  // namespace tokendraw::kernels
