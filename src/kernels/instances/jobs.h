// The draw kernel is compiled for these two jobs, in a file for each type of logits.
#pragma once

#include "kernels/batch/batch_job.h"
#include "kernels/sample/sample_job.h"
#include "kernels/speculation/speculation_job.h"

namespace tokendraw::kernels {

/// Any job that has edits. One kernel serves them all, which halves the build.
class EditingJob {
 public:
  static constexpr bool kEdits = true;

  explicit EditingJob(const StepJob& job) : logits(job.logits), kind_(kStep), step(job) {}
  explicit EditingJob(const BatchJob& job) : logits(job.logits), kind_(kBatch), batch(job) {}
  explicit EditingJob(const SpeculationJob& job)
      : logits(job.logits), kind_(kSpeculation), speculation(job) {}

  /// They all start from the defaults.
  TD_SHARED static void prepare(int32_t row, RowPlan& plan) { StepJob::prepare(row, plan); }
  static constexpr bool preparedFully() { return false; }

  template <class Workers>
  TD_SHARED void open(int32_t row, RowPlan& plan) const {
    visit([&](const auto& job) { job.template open<Workers>(row, plan); });
  }

  template <class Workers>
  TD_SHARED void close(int32_t row, const RowPlan& plan, const Draw& draw) const {
    visit([&](const auto& job) { job.template close<Workers>(row, plan, draw); });
  }

  LogitRows logits;

 private:
  template <class Visit>
  TD_SHARED void visit(Visit call) const {
    if (kind_ == kStep) return call(step);
    return kind_ == kBatch ? call(batch) : call(speculation);
  }

  enum { kStep, kBatch, kSpeculation } kind_;
  union {
    StepJob step;
    BatchJob batch;
    SpeculationJob speculation;
  };
};

namespace cuda {

template <class Logit, class Job>
void drawOnCuda(const Job& job, Stream stream);

}  // namespace cuda
}  // namespace tokendraw::kernels
