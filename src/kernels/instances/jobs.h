// The draw kernel is compiled for these two jobs, in a file for each type of logits.
#pragma once

#include "kernels/batch/batch_job.h"
#include "kernels/sample/sample_job.h"
#include "kernels/slots/step_job.h"

namespace tokendraw::kernels {

/// Either job that has edits. One kernel serves both, which saves a third of the build.
class EditingJob {
 public:
  static constexpr bool kEdits = true;

  explicit EditingJob(const StepJob& job) : logits(job.logits), is_step_(true), step_(job) {}
  explicit EditingJob(const BatchJob& job) : logits(job.logits), is_step_(false), batch_(job) {}

  TD_SHARED void prepare(int32_t row, RowPlan& plan) const {
    is_step_ ? StepJob::prepare(row, plan) : BatchJob::prepare(row, plan);
  }

  static constexpr bool preparedFully() {
    return StepJob::preparedFully() && BatchJob::preparedFully();
  }

  template <class Workers>
  TD_SHARED void open(int32_t row, RowPlan& plan) const {
    is_step_ ? step_.open<Workers>(row, plan) : batch_.open<Workers>(row, plan);
  }

  template <class Workers>
  TD_SHARED void close(int32_t row, const RowPlan& plan, const Draw& draw) const {
    is_step_ ? step_.close<Workers>(row, plan, draw) : batch_.close<Workers>(row, plan, draw);
  }

  LogitRows logits;

 private:
  bool is_step_;
  union {
    StepJob step_;
    BatchJob batch_;
  };
};

namespace cuda {

template <class Logit, class Job>
void drawOnCuda(const Job& job, Stream stream);

}  // namespace cuda
}  // namespace tokendraw::kernels
