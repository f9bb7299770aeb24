#pragma once

#include "kernels/hopper.cuh"
#include "utils/cuda_check.h"

namespace tokendraw::kernels::cuda {

template <class Task>
__global__ void __launch_bounds__(kThreads) runTask(const __grid_constant__ Task task) {
  awaitPreviousKernel();
  letNextKernelStart();
  task.template run<BlockWorkers>(static_cast<int32_t>(blockIdx.x));
}

/// Calls `task.run<Workers>(i)` for each i below `count`, with a block as the workers of each.
template <class Task>
void launchTask(const Task& task, int32_t count, cudaStream_t stream) {
  cudaFuncAttributes kernel{};
  gpu::check(cudaFuncGetAttributes(&kernel, runTask<Task>), "preparing a kernel");
  cudaLaunchAttribute early = earlyStart();
  const cudaLaunchConfig_t config{dim3(count), dim3(kThreads), 0,
                                  stream,      &early,         builtForHopper(kernel) ? 1U : 0U};
  gpu::check(cudaLaunchKernelEx(&config, runTask<Task>, task), "launching a kernel");
}

}  // namespace tokendraw::kernels::cuda

/// Defines the `launch` that a task's header declares.
#define TD_TASK(Task)                                           \
  void launch(const Task& task, int32_t count, Stream stream) { \
    cuda::launchTask(task, count, stream);                      \
  }
