#include "kernels/draw/cuda/launch.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "kernels/hopper.cuh"
#include "utils/check.h"
#include "utils/cuda_check.h"

namespace tokendraw::kernels::cuda {
namespace {

/// As many blocks to a row as fill the device once, if the row has work for them.
int clusterSizeFor(const LogitRows& logits, int multiprocessors) {
  const int fit = logits.rows > multiprocessors ? 1 : std::max(2, multiprocessors / logits.rows);
  const int busy =
      tileCount(logits.vocab_size) / (getenv("BUSY") ? atoi(getenv("BUSY")) : 2 * kWarps);
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::max(1, std::min(fit, busy)))));
}

}  // namespace

const DrawLauncher::Limits& DrawLauncher::limitsOfCurrentDevice() {
  int device = 0;
  gpu::check(cudaGetDevice(&device), "finding the current device");
  Limits& limits = limits_.at(device);
  std::call_once(limits.measured, [&] {
    const auto checked = [](cudaError_t result) { gpu::check(result, "preparing a kernel"); };
    cudaFuncAttributes kernel{};
    checked(cudaFuncGetAttributes(&kernel, kernel_));
    checked(
        cudaDeviceGetAttribute(&limits.multiprocessors, cudaDevAttrMultiProcessorCount, device));
    checked(cudaDeviceGetAttribute(&limits.shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin,
                                   device));
    limits.shared_bytes -= static_cast<int>(kernel.sharedSizeBytes);
    checked(cudaFuncSetAttribute(kernel_, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                 limits.shared_bytes));
    limits.hopper = builtForHopper(kernel);
    if (!limits.hopper) return;
    checked(cudaFuncSetAttribute(kernel_, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
    const cudaLaunchConfig_t widest{dim3(kMaxClusterSize),
                                    dim3(kThreads),
                                    static_cast<size_t>(limits.shared_bytes),
                                    nullptr,
                                    nullptr,
                                    0};
    int most = 1;
    checked(cudaOccupancyMaxPotentialClusterSize(&most, kernel_, &widest));
    limits.cluster_size = static_cast<int>(
        std::bit_floor(static_cast<unsigned>(std::clamp(most, 1, kMaxClusterSize))));
  });
  return limits;
}

void DrawLauncher::launch(const void* job, Timeline* timelines, const LogitRows& logits,
                          size_t shared_bytes, Stream stream) {
  const Limits& limits = limitsOfCurrentDevice();
  require(shared_bytes <= static_cast<size_t>(limits.shared_bytes), "vocab_size ",
          logits.vocab_size, " needs ", shared_bytes, " bytes of shared memory, and this GPU has ",
          limits.shared_bytes);
  const unsigned cluster_size =
      std::min(clusterSizeFor(logits, limits.multiprocessors), limits.cluster_size);

  std::array<cudaLaunchAttribute, 2> attributes{};
  attributes[0] = earlyStart();
  attributes[1].id = cudaLaunchAttributeClusterDimension;
  attributes[1].val.clusterDim = {cluster_size, 1, 1};
  const unsigned used = !limits.hopper ? 0 : cluster_size == 1 ? 1 : 2;
  const cudaLaunchConfig_t config{dim3(logits.rows * cluster_size),
                                  dim3(kThreads),
                                  shared_bytes,
                                  stream,
                                  attributes.data(),
                                  used};
  std::array<void*, 2> arguments{const_cast<void*>(job), static_cast<void*>(&timelines)};
  gpu::check(cudaLaunchKernelExC(&config, kernel_, arguments.data()), "launching the draw");
}

}  // namespace tokendraw::kernels::cuda
