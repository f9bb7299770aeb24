// The whole draw on the CPU, with threads across rows.
#pragma once

#include <omp.h>

#include <cstddef>

#include "kernels/draw/cpu/row.h"

namespace tokendraw::kernels::cpu {

Draw drawRow(Floats logits, int32_t vocab_size, RowPlan& plan, std::byte* scratch);

/// How many threads a setting of `threads` stands for.
inline int32_t threadLimit(int32_t threads) {
  return threads > 0 ? threads : omp_get_max_threads();
}

/// Fewer than `limit` where a thread would have too little to do to pay for waking it.
inline int32_t threadsFor(const LogitRows& logits, int32_t limit) {
  constexpr int64_t kLogitsPerThread = 1 << 16;
  const int64_t worthwhile = int64_t{logits.rows} * logits.vocab_size / kLogitsPerThread;
  return static_cast<int32_t>(
      larger<int64_t>(1, smaller<int64_t>(worthwhile, smaller(limit, logits.rows))));
}

/// `scratch` holds `Row::scratchBytes` for each of `threadsFor(job.logits, thread_limit)` threads.
template <class Job>
void drawOnCpu(const Job& job, int32_t thread_limit, std::byte* scratch) {
  const LogitRows& logits = job.logits;
  const auto draw = [&](int32_t row, int32_t thread) {
    RowPlan plan;
    job.prepare(row, plan);
    job.template open<OneWorker>(row, plan);
    std::byte* own = scratch + thread * Row::scratchBytes(logits.vocab_size);
    closeRow<OneWorker>(job, row, plan, drawRow(logits.row(row), logits.vocab_size, plan, own),
                        own);
  };
  const int32_t threads = threadsFor(logits, thread_limit);
  if (threads == 1) {
    for (int32_t row = 0; row < logits.rows; ++row) draw(row, 0);
    return;
  }
#pragma omp parallel for num_threads(threads) schedule(dynamic)
  for (int32_t row = 0; row < logits.rows; ++row) draw(row, omp_get_thread_num());
}

}  // namespace tokendraw::kernels::cpu
