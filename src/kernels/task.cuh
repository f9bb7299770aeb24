#pragma once

#include "kernels/block.cuh"
#include "utils/cuda_check.h"

namespace tokendraw::kernels::cuda {

template <class Task>
__global__ void __launch_bounds__(kThreads) runTask(const __grid_constant__ Task task) {
  task.template run<BlockWorkers>(static_cast<int32_t>(blockIdx.x));
}

/// Calls `task.run<Workers>(i)` for each i below `count`, with a block as the workers of each.
template <class Task>
void launchTask(const Task& task, int32_t count, cudaStream_t stream) {
  runTask<<<count, kThreads, 0, stream>>>(task);
  gpu::check(cudaGetLastError(), "updating a request");
}

}  // namespace tokendraw::kernels::cuda
