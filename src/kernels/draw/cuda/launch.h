#pragma once

#include <array>
#include <mutex>

#include "kernels/draw/cuda/timeline.h"
#include "kernels/draw/plan.h"
#include "tokendraw/device.h"

namespace tokendraw::kernels::cuda {

/// Launches one instance of the draw kernel, in clusters sized for the batch and the device.
class DrawLauncher {
 public:
  explicit DrawLauncher(const void* kernel) : kernel_(kernel) {}

  void launch(const void* job, Timeline* timelines, const LogitRows& logits, size_t shared_bytes,
              Stream stream);

 private:
  struct Limits {
    std::once_flag measured;
    int multiprocessors = 0;
    int shared_bytes = 0;
    int cluster_size = 1;
    bool hopper = false;
  };

  const Limits& limitsOfCurrentDevice();

  static constexpr int kMaxDevices = 64;
  const void* kernel_;
  std::array<Limits, kMaxDevices> limits_;
};

}  // namespace tokendraw::kernels::cuda
