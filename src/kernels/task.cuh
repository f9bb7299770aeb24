#pragma once

#include "kernels/hopper.cuh"
#include "utils/cuda_check.h"

namespace tokendraw::kernels::cuda {

struct Blocks {
  int64_t count;
  int32_t threads = kThreads;
  size_t shared_bytes = 0;
};

/// For a kernel that calls `awaitPreviousKernel`.
template <class... Parameters>
void launchEarly(void (*kernel)(Parameters...), Blocks blocks, cudaStream_t stream,
                 const std::type_identity_t<Parameters>&... arguments) {
  cudaFuncAttributes attributes{};
  gpu::check(cudaFuncGetAttributes(&attributes, kernel), "preparing a kernel");
  cudaLaunchAttribute early = earlyStart();
  const cudaLaunchConfig_t config{dim3(blocks.count),
                                  dim3(blocks.threads),
                                  blocks.shared_bytes,
                                  stream,
                                  &early,
                                  builtForHopper(attributes) ? 1U : 0U};
  gpu::check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

template <class Task>
__global__ void __launch_bounds__(kThreads) runTask(const __grid_constant__ Task task) {
  awaitPreviousKernel();
  letNextKernelStart();
  task.template run<BlockWorkers>(static_cast<int32_t>(blockIdx.x));
}

/// Calls `task.run<Workers>(i)` for each i below `count`, with a block as the workers of each.
template <class Task>
void launchTask(const Task& task, int32_t count, cudaStream_t stream) {
  launchEarly(runTask<Task>, {count}, stream, task);
}

}  // namespace tokendraw::kernels::cuda

/// Defines the `launch` that a task's header declares.
#define TD_TASK(Task)                                           \
  void launch(const Task& task, int32_t count, Stream stream) { \
    cuda::launchTask(task, count, stream);                      \
  }
