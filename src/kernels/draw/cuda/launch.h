#pragma once

#include <array>
#include <mutex>

#include "kernels/draw/plan.h"
#include "tokendraw/device.h"

namespace tokendraw::kernels::cuda {

/// Launches one kernel in clusters of blocks.
class ClusterLauncher {
 public:
  struct Limits {
    int multiprocessors = 0;
    int shared_bytes = 0;
    int cluster_size = 1;
    bool hopper = false;
  };

  struct Layout {
    int32_t blocks;
    int32_t cluster_size;
    int32_t threads;
    size_t shared_bytes = 0;
  };

  explicit ClusterLauncher(const void* kernel) : kernel_(kernel) {}

  /// Of the current device.
  const Limits& limits();

  /// The kernel takes a job and, perhaps, one more argument.
  void launch(const Limits& limits, const Layout& layout, Stream stream, const void* job,
              const void* other = nullptr) const;

 private:
  static constexpr int kMaxDevices = 64;
  const void* kernel_;
  std::array<std::once_flag, kMaxDevices> measured_;
  std::array<Limits, kMaxDevices> limits_;
};

/// The largest cluster of at most `blocks` blocks, and of at least one.
int32_t clusterSizeFor(const ClusterLauncher::Limits& limits, int32_t blocks);

/// Gives a row as many blocks of the tile kernel as it has work for and the device has room for.
ClusterLauncher::Layout layoutForTiles(const ClusterLauncher::Limits& limits,
                                       const LogitRows& logits, size_t shared_bytes);

}  // namespace tokendraw::kernels::cuda
