#include "kernels/draw/cuda/launch.h"

#include <algorithm>
#include <bit>

#include "kernels/hopper.cuh"
#include "utils/check.h"
#include "utils/cuda_check.h"

namespace tokendraw::kernels::cuda {

int32_t clusterSizeFor(const ClusterLauncher::Limits& limits, int32_t blocks) {
  return static_cast<int32_t>(
      std::bit_floor(static_cast<uint32_t>(std::clamp(blocks, 1, limits.cluster_size))));
}

ClusterLauncher::Layout layoutForTiles(const ClusterLauncher::Limits& limits,
                                       const LogitRows& logits, size_t shared_bytes) {
  require(shared_bytes <= static_cast<size_t>(limits.shared_bytes), "vocab_size ",
          logits.vocab_size, " needs ", shared_bytes, " bytes of shared memory, and this GPU has ",
          limits.shared_bytes);
  // Two blocks fit a multiprocessor, but clusters do not pack that tightly.
  const int room = limits.multiprocessors * 3 / 2;
  const int fit = logits.rows > limits.multiprocessors ? 1 : std::max(2, room / logits.rows);
  const int busy = tileCount(logits.vocab_size) / (2 * kWarps);
  const int32_t cluster_size = clusterSizeFor(limits, std::min(fit, busy));
  return {logits.rows * cluster_size, cluster_size, kThreads, shared_bytes};
}

const ClusterLauncher::Limits& ClusterLauncher::limits() {
  int device = 0;
  gpu::check(cudaGetDevice(&device), "finding the current device");
  Limits& limits = limits_.at(device);
  std::call_once(measured_.at(device), [&] {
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
                                    dim3(kernel.maxThreadsPerBlock),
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

void ClusterLauncher::launch(const Limits& limits, const Layout& layout, Stream stream,
                             const void* job, const void* other) const {
  const auto cluster_size = static_cast<unsigned>(layout.cluster_size);
  std::array<cudaLaunchAttribute, 2> attributes{};
  attributes[0] = earlyStart();
  attributes[1].id = cudaLaunchAttributeClusterDimension;
  attributes[1].val.clusterDim = {cluster_size, 1, 1};
  const unsigned used = !limits.hopper ? 0 : cluster_size == 1 ? 1 : 2;
  const cudaLaunchConfig_t config{dim3(layout.blocks), dim3(layout.threads),
                                  layout.shared_bytes, stream,
                                  attributes.data(),   used};
  std::array<void*, 2> arguments{const_cast<void*>(job), const_cast<void*>(other)};
  gpu::check(cudaLaunchKernelExC(&config, kernel_, arguments.data()), "launching the draw");
}

}  // namespace tokendraw::kernels::cuda
