#include "kernels/batch/batch_job.h"

#include "kernels/draw/cuda/kernel.cuh"
#include "kernels/task.cuh"

namespace tokendraw::kernels {

void launch(const BatchJob& job, Stream stream) { cuda::drawOnCuda(job, stream); }

void launch(const RebuildTask& task, int32_t count, Stream stream) {
  cuda::launchTask(task, count, stream);
}

}  // namespace tokendraw::kernels
