#include "kernels/instances/jobs.h"
#include "kernels/instances/kernel_choice.h"

namespace tokendraw::kernels {
namespace {

template <class Job>
void drawByType(const Job& job, Stream stream) {
  if (job.logits.vocab_size <= cuda::kLongestShortRow && !cuda::tile_kernel_only)
    return cuda::drawShort(job, stream);
  cuda::withTypeOf(job.logits, [&]<class Logit>(Logit) { cuda::drawOnCuda<Logit>(job, stream); });
}

template <class Job>
void drawWithEdits(const LogitRows& logits, const Job& job, const ShardRound& round,
                   Stream stream) {
  drawByType(EditingJob{logits, AnyJob(job), round}, stream);
}

}  // namespace

void launch(const SampleJob& job, Stream stream) {
  const Sampling& sampling = job.sampling_for_all;
  if (job.wantsOnlyTokensAlike() && !cuda::tile_kernel_only) {
    if (sampling.greedy()) return cuda::drawGreedy(job, stream);
    if (!sampling.filters() && cuda::drawIfPlain(job, stream)) return;
  }
  drawByType(job, stream);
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
