#include "kernels/instances/jobs.h"
#include "kernels/slots/slot_tasks.h"
#include "kernels/speculation/tasks.h"
#include "kernels/task.cuh"

namespace tokendraw::kernels {
namespace {

template <class Job>
void drawByType(const Job& job, Stream stream) {
  switch (job.logits.values.type) {
    case DataType::kBf16: return cuda::drawOnCuda<Bf16>(job, stream);
    case DataType::kFp16: return cuda::drawOnCuda<Fp16>(job, stream);
    default: return cuda::drawOnCuda<float>(job, stream);
  }
}

}  // namespace

void launch(const SampleJob& job, Stream stream) { drawByType(job, stream); }
void launch(const StepJob& job, Stream stream) { drawByType(EditingJob(job), stream); }
void launch(const BatchJob& job, Stream stream) { drawByType(EditingJob(job), stream); }
void launch(const SpeculationJob& job, Stream stream) { drawByType(EditingJob(job), stream); }

void launch(const AcceptTask& task, int32_t count, Stream stream) {
  cuda::launchTask(task, count, stream);
}
void launch(const LookupTask& task, int32_t count, Stream stream) {
  cuda::launchTask(task, count, stream);
}
void launch(const AcceptTokensTask& task, int32_t count, Stream stream) {
  cuda::launchTask(task, count, stream);
}
void launch(const RewindTask& task, int32_t count, Stream stream) {
  cuda::launchTask(task, count, stream);
}
void launch(const AppendTask& task, int32_t count, Stream stream) {
  cuda::launchTask(task, count, stream);
}
void launch(const RebuildTask& task, int32_t count, Stream stream) {
  cuda::launchTask(task, count, stream);
}

}  // namespace tokendraw::kernels
