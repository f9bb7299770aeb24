#include "kernels/instances/plain_plan.h"

#include <algorithm>

#include "kernels/draw/cuda/parts.cuh"

namespace tokendraw::kernels::cuda {
namespace {

/// Clusters do not pack a device, and a second wave of large blocks would double the time.
int32_t blocksToARow(const ClusterLauncher::Limits& limits, int32_t rows) {
  return limits.multiprocessors * 3 / 4 / rows;
}

}  // namespace

std::optional<PlainPlan> planLoneTiles(const ClusterLauncher::Limits& limits, int32_t rows,
                                       int32_t tiles) {
  constexpr int32_t kFewestTilesWorthABlock = 4;
  // Letters take as long as a block needs for this many more tiles.
  constexpr int32_t kTilesForLetters = 7;
  // With more warps it pays to leave most tokens without a clock, and sooner on long rows.
  constexpr int32_t kTilesOfALongRow = 256;
  constexpr int32_t kMostWarpsOnALongRow = 26;
  const int32_t most_parts = std::clamp(tiles / kFewestTilesWorthABlock, 1, kMostParts);
  const int32_t room = blocksToARow(limits, rows);
  const int32_t cluster_size = clusterSizeFor(limits, std::min(room, most_parts));
  PlainPlan plan{cluster_size, cluster_size, divideUp(tiles, cluster_size), true};
  const int32_t spread = std::clamp(blocksWithLetters(limits) / rows, 1, most_parts);
  if (const int32_t warps = divideUp(tiles, spread); warps + kTilesForLetters < plan.warps)
    plan = {divideUp(tiles, warps), 1, warps, true};
  const int32_t most_warps = tiles < kTilesOfALongRow ? kMostWarps : kMostWarpsOnALongRow;
  if (plan.warps > (room == 0 ? kMostWarps / 2 : most_warps)) return std::nullopt;
  return plan;
}

std::optional<PlainPlan> planSieves(const ClusterLauncher::Limits& limits, int32_t rows,
                                    int32_t tiles) {
  // The tile kernel's blocks share their best score, which pays when a row has many.
  constexpr int32_t kMostPartsWithoutSharing = 4;
  constexpr int32_t kTilesOfAShortPart = 128;
  constexpr int32_t kTilesOfALongPart = 500;
  constexpr int32_t kUsualWarps = kMostWarps / 2;
  const int32_t units = limits.multiprocessors;
  const int32_t room = std::max(blocksToARow(limits, rows), 2 * rows <= units ? 2 : 1);
  if (room > kMostPartsWithoutSharing) return std::nullopt;
  const int32_t parts = std::min(room, limits.cluster_size);
  const int32_t own_tiles = divideUp(tiles, parts);
  int32_t warps = kUsualWarps;
  if (rows <= units && own_tiles > kTilesOfAShortPart)
    warps = own_tiles < kTilesOfALongPart ? kUsualWarps * 5 / 4 : kMostWarps;
  if (rows > 2 * units && own_tiles < kTilesOfALongPart) warps = kUsualWarps / 2;
  return PlainPlan{parts, parts, warps, rows * parts * warps <= units * kUsualWarps};
}

}  // namespace tokendraw::kernels::cuda
