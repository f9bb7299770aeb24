// The draw kernels are compiled for two jobs, and the tile kernel in a file for each type of
// logits.
#pragma once

#include "kernels/batch/batch_job.h"
#include "kernels/sample/sample_job.h"
#include "kernels/shards/shard_job.h"

namespace tokendraw::kernels {

class AnyJob {
 public:
  explicit AnyJob(const StepJob& job) : kind_(kStep), step(job) {}
  explicit AnyJob(const BatchJob& job) : kind_(kBatch), batch(job) {}
  explicit AnyJob(const SpeculationJob& job) : kind_(kSpeculation), speculation(job) {}

  template <class Workers>
  TD_SHARED void open(int32_t row, RowPlan& plan) const {
    visit([&](const auto& job) { job.template open<Workers>(row, plan); });
  }

  template <class Workers>
  TD_SHARED void close(int32_t row, const RowPlan& plan, const Draw& draw) const {
    visit([&](const auto& job) { job.template close<Workers>(row, plan, draw); });
  }

  template <class Workers>
  TD_SHARED void handOver(int32_t row, const RowPlan& plan, const Draw& draw, void* scratch) const {
    visit([&](const auto& job) { job.template handOver<Workers>(row, plan, draw, scratch); });
  }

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

/// Any job that has edits, on whole rows or on a shard. One kernel serves them all, which keeps
/// the build short.
using EditingJob = ShardJob<AnyJob>;

namespace cuda {

/// Calls `work` with a value of the logits' type.
template <class Work>
auto withTypeOf(const LogitRows& logits, Work work) {
  switch (logits.values.type) {
    case DataType::kBf16: return work(Bf16{});
    case DataType::kFp16: return work(Fp16{});
    default: return work(float{});
  }
}

template <class Logit, class Job>
void drawOnCuda(const Job& job, Stream stream);

inline constexpr int32_t kLongestShortRow = 4096;

template <class Job>
void drawShort(const Job& job, Stream stream);

// For jobs that want only tokens, under one sampling with no filter.
void drawGreedy(const SampleJob& job, Stream stream);
/// Returns whether the job's shape suited the kernel.
bool drawIfPlain(const SampleJob& job, Stream stream);

}  // namespace cuda
}  // namespace tokendraw::kernels
