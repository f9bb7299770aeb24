// A block copies one piece of a group of target rows, and reads it once for all rows of the group
// that share a source. Blocks of one piece run together, so the other groups find it in L2.
#include <algorithm>

#include "kernels/compaction/row_copy.h"
#include "kernels/hopper.cuh"
#include "utils/check.h"
#include "utils/cuda_check.h"

namespace tokendraw::kernels {
namespace {

using namespace cuda;

/// Groups grow only while there are this many blocks, so that the last wave is a small share.
constexpr int64_t kEnoughBlocks = 8192;

/// A copy's sizes in words.
struct Grid {
  int64_t row_words;
  int64_t segment_words;
  int64_t pitch;
  int64_t target_row_words;
  int32_t group_rows;
  int32_t groups;
};

TD_SHARED void reportBadIndices(const RowMap& map, int32_t* error) {
  bool bad = map.badSize();
  for (int32_t row = threadIndex(); row < map.target_rows; row += kThreads)
    bad |= map.sourceOf(row) == RowMap::kBad;
  bad = BlockWorkers::any(bad);
  if (threadIndex() == 0) *error = bad ? 1 : 0;
}

template <class Word, int kWords>
__global__ void __launch_bounds__(kThreads) copyRows(const RowCopy copy, const Grid grid) {
  const auto first_row = static_cast<int32_t>(blockIdx.x % grid.groups) * grid.group_rows;
  const int64_t first = int64_t{blockIdx.x / grid.groups} * kWords * kThreads + threadIndex();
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

  // Lane i of each warp looks up row i of the group.
  const int32_t rows = smaller(grid.group_rows, copy.map.target_rows - first_row);
  const int32_t own = laneIndex() < rows ? copy.map.sourceOf(first_row + laneIndex()) : -1;
  for (uint32_t waiting = __ballot_sync(kAllLanes, own >= 0); waiting != 0;) {
    const int32_t source = __shfl_sync(kAllLanes, own, highestBit(waiting));
    const Word* from = reinterpret_cast<const Word*>(copy.source) + source * grid.row_words + first;
    Word words[kWords];
#pragma unroll
    for (int i = 0; i < kWords; ++i) words[i] = inside(i) ? from[i * kThreads] : Word{};
    uint32_t takers = __ballot_sync(kAllLanes, own == source);
    for (waiting &= ~takers; takers != 0; takers ^= 1U << highestBit(takers)) {
      Word* to = reinterpret_cast<Word*>(copy.target) +
                 (first_row + highestBit(takers)) * grid.target_row_words;
#pragma unroll
      for (int i = 0; i < kWords; ++i) {
        if (inside(i)) to[offsets[i]] = words[i];
      }
    }
  }
}

template <class Word, int kWords>
void launchWith(const RowCopy& copy, Stream stream) {
  constexpr int64_t kBytes = sizeof(Word);
  constexpr int64_t kPieceWords = kWords * kThreads;
  const int64_t row_words = copy.segments * copy.segment_bytes / kBytes;
  // Even an empty copy has a block, which reports on the indices.
  const int64_t pieces = std::max<int64_t>(1, (row_words + kPieceWords - 1) / kPieceWords);
  const int32_t rows = std::max(1, copy.map.target_rows);
  const auto group_rows = static_cast<int32_t>(
      std::bit_floor(std::clamp<uint64_t>(rows * pieces / kEnoughBlocks, 1, kLanes)));
  const Grid grid{row_words,           copy.segment_bytes / kBytes,
                  copy.pitch / kBytes, copy.segments * copy.pitch / kBytes,
                  group_rows,          divideUp(rows, group_rows)};
  const int64_t blocks = pieces * grid.groups;
  require(blocks <= kLargestInt, "a copy of ", rows, " rows of ", row_words * kBytes,
          " bytes is too large");

  cudaFuncAttributes kernel{};
  gpu::check(cudaFuncGetAttributes(&kernel, copyRows<Word, kWords>), "preparing a kernel");
  cudaLaunchAttribute early = earlyStart();
  const cudaLaunchConfig_t config{dim3(blocks), dim3(kThreads), 0,
                                  stream,       &early,         builtForHopper(kernel) ? 1U : 0U};
  gpu::check(cudaLaunchKernelEx(&config, copyRows<Word, kWords>, copy, grid), "copying rows");
}

}  // namespace

void launch(const RowCopy& copy, Stream stream) {
  // The widest word that every address is aligned to.
  const uint64_t bits = reinterpret_cast<uintptr_t>(copy.source) |
                        reinterpret_cast<uintptr_t>(copy.target) | copy.segment_bytes | copy.pitch;
  if (bits % 16 == 0) return launchWith<uint4, 2>(copy, stream);
  if (bits % 4 == 0) return launchWith<uint32_t, 8>(copy, stream);
  if (bits % 2 == 0) return launchWith<uint16_t, 8>(copy, stream);
  launchWith<uint8_t, 8>(copy, stream);
}

}  // namespace tokendraw::kernels
