#include "kernels/instances/jobs.h"

namespace tokendraw::kernels {
namespace {

template <class Job>
void drawByType(const Job& job, Stream stream) {
  cuda::withLogitType(job.logits,
                      [&](auto logit) { cuda::drawOnCuda<decltype(logit)>(job, stream); });
}

template <class Job>
void drawWithEdits(const LogitRows& logits, const Job& job, const ShardRound& round,
                   Stream stream) {
  drawByType(EditingJob{logits, AnyJob(job), round}, stream);
}

}  // namespace

void launch(const SampleJob& job, Stream stream) {
  if (!cuda::drawIfShort(job, stream)) drawByType(job, stream);
}
void launch(const StepJob& job, Stream stream) { drawWithEdits(job.logits, job, {}, stream); }
void launch(const BatchJob& job, Stream stream) { drawWithEdits(job.logits, job, {}, stream); }
void launch(const SpeculationJob& job, Stream stream) {
  drawWithEdits(job.logits, job, {}, stream);
}
void launch(const ShardJob<StepJob>& job, Stream stream) {
  drawWithEdits(job.logits, job.job, job.round, stream);
}
void launch(const ShardJob<SpeculationJob>& job, Stream stream) {
  drawWithEdits(job.logits, job.job, job.round, stream);
}

}  // namespace tokendraw::kernels
