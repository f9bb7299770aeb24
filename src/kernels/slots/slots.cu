#include "kernels/draw/cuda/kernel.cuh"
#include "kernels/slots/slot_tasks.h"
#include "kernels/slots/step_job.h"
#include "kernels/task.cuh"

namespace tokendraw::kernels {

void launch(const StepJob& job, Stream stream) { cuda::drawOnCuda(job, stream); }

void launch(const RewindTask& task, int32_t count, Stream stream) {
  cuda::launchTask(task, count, stream);
}

void launch(const AppendTask& task, int32_t count, Stream stream) {
  cuda::launchTask(task, count, stream);
}

}  // namespace tokendraw::kernels
