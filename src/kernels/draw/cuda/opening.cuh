// How the kernels that follow a plan open and close a row.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "kernels/draw/cuda/workspace.cuh"

namespace tokendraw::kernels::cuda {

/// A function that is not inlined would read the kernel's argument as slowly as global memory.
template <class Job>
TD_SHARED void keepJob(const Job& job) {
  constexpr int kWords = sizeof job / sizeof(uint64_t);
  static_assert(sizeof job <= sizeof RowSpace::job && sizeof job % sizeof(uint64_t) == 0);
  TD_FOR (int word = blockSize() - 1 - threadIndex(); word < kWords; word += blockSize())
    rowSpace().job[word] = reinterpret_cast<const uint64_t*>(&job)[word];
}

template <class Job>
TD_SHARED void deriveNeeds() {
  RowSpace& space = rowSpace();
  Needs needs(space.plan, Job::kEdits && space.plan.edited());
  if (Job::kEdits && space.plan.handover != Handover::kNone) needs.addHandover(space.plan);
  space.needs = needs;
  space.team_size = needs.any(Needs::kWideLooks) ? clusterSize() : 1;
}

/// For the first thread. It needs no global memory, so it can precede `awaitPreviousKernel`.
template <class Job>
TD_SHARED void prepareRow(const Job& job, int row, const RowShape& shape) {
  rowSpace().row = shape;
  job.prepare(row, rowSpace().plan);
  if (job.preparedFully()) deriveNeeds<Job>();
}

/// Starts the loads of the logits, and opens the row while they are on their way.
template <class Workers, class Job, class StartLoads>
TD_SHARED void openRow(const Job& job, int row, StartLoads start_loads) {
  if constexpr (Job::kEdits) {
    start_loads();
    job.template open<Workers>(row, rowSpace().plan);
  } else {
    // Loads return in order. Unlike plain ones, these copies are sure to go out before the logits'.
    __shared__ uint64_t bits[2];
    const auto fetch = [&](const auto& column, uint64_t& to) {
      if (column.each == nullptr) return;
      if (column.wide())
        return __pipeline_memcpy_async(&to, static_cast<const uint64_t*>(column.each) + row, 8);
      __pipeline_memcpy_async(&to, static_cast<const uint32_t*>(column.each) + row, 4);
    };
    if (threadIndex() == 0) {
      fetch(job.seed, bits[0]);
      fetch(job.position, bits[1]);
      __pipeline_commit();
    }
    start_loads();
    if (threadIndex() == 0) {
      __pipeline_wait_prior(0);
      job.open(row, job.seed.fromBits(bits[0]), job.position.fromBits(bits[1]), rowSpace().plan);
    }
  }
  if (threadIndex() == 0 && !job.preparedFully()) deriveNeeds<Job>();
  __syncthreads();
  Stopwatch::lap(Stage::kOpen);
}

template <class Workers>
TD_SHARED void mergeBans() {
  RowPlan& plan = rowSpace().plan;
  if (!plan.bans.any()) return;
  plan.bans.merge<Workers>(plan.edits.mask, rowSpace().row.vocab_size);
  if (threadIndex() == 0) plan.edits.mask = plan.bans.merged_mask;
  __syncthreads();
  Stopwatch::lap(Stage::kBans);
}

/// Closes with the first thread's draw, for the job that `keepJob` kept.
template <class Workers, class Job>
TD_SHARED void closeKept(int row, const Draw& draw, void* scratch) {
  RowSpace& space = rowSpace();
  if (threadIndex() == 0) space.draw = draw;
  __syncthreads();
  Stopwatch::lap(Stage::kReport);
  closeRow<Workers>(*reinterpret_cast<const Job*>(space.job), row, space.plan, space.draw, scratch);
  Stopwatch::lap(Stage::kClose);
}

}  // namespace tokendraw::kernels::cuda
