// How rows with only a temperature are laid over a device.
#pragma once

#include <optional>

#include "kernels/draw/cuda/launch.h"

namespace tokendraw::kernels::cuda {

struct PlainPlan {
  int32_t parts;         ///< Blocks to a row.
  int32_t cluster_size;  ///< As many, or 1 if they send letters.
  int32_t warps;
  /// Whether the next kernel's blocks may come at once. Beside a long one they can land unevenly.
  bool makes_room;
};

/// Gives nothing where another kernel is quicker.
using PlainPlanner = std::optional<PlainPlan>(const ClusterLauncher::Limits& limits, int32_t rows,
                                              int32_t tiles);

/// A warp to each tile.
PlainPlanner planLoneTiles;
PlainPlanner planSieves;

}  // namespace tokendraw::kernels::cuda
