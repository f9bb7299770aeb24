// A row that is cut into parts, a block to each, which all report their leader to the first.
#pragma once

#include "kernels/draw/cuda/launch.h"
#include "kernels/draw/cuda/lead.cuh"
#include "kernels/draw/cuda/pigeonholes.cuh"
#include "kernels/sample/sample_job.h"

namespace tokendraw::kernels::cuda {

inline constexpr int kMostParts = 128;

/// How many blocks a launch that uses the pigeonholes has at most: one to a multiprocessor.
inline int blocksWithLetters(const ClusterLauncher::Limits& limits) {
  return limits.hopper ? std::min(limits.multiprocessors, kPigeonholes) : 0;
}

/// A row's blocks lie side by side, and are one cluster. With `kLetters` they may use the
/// pigeonholes instead, if a block has at least as many threads as a row has parts.
template <bool kLetters>
class RowParts {
 public:
  TD_SHARED RowParts(const SampleJob& job, int count)
      : job_(job),
        count_(count),
        row_(kLetters ? static_cast<int>(blockIdx.x / count) : clusterIndex()),
        own_(kLetters ? static_cast<int>(blockIdx.x % count) : clusterRank()) {
    shared().mailbox.open();
  }

  /// Must precede all use of global memory. It keeps the compiler from putting off the work on
  /// `ready`, which is free while the previous kernel runs.
  template <class... Integers>
  TD_SHARED static void await(Integers&... ready) {
    ([](int& value) { asm volatile("" : "+r"(value)); }(ready), ...);
    Mailbox::awaitOpen();
    awaitPreviousKernel();
  }

  TD_SHARED int row() const { return row_; }
  TD_SHARED int own() const { return own_; }

  TD_SHARED void prefetch() const {
    if (byLetter() && threadIndex() == 0) pigeonholes[blockIdx.x].prefetch();
  }

  /// Returns whether this is the first block, whose first warp then holds all threads' reports
  /// between its lanes. `Rule` has `lead`, which works as `leadWarp`, and for letters
  /// `isClear(report)`.
  template <class Rule>
  TD_SHARED bool gather(WarpReport& report, const Rule& rule) const {
    auto& [mailbox, by_warp, by_part] = shared();
    if (rule.lead(report)) by_warp[warpIndex()] = report;
    __syncthreads();
    if (warpIndex() == 0) {
      report = laneIndex() * kLanes < blockSize() ? by_warp[laneIndex()] : kNoLead;
      if (count_ > 1 && rule.lead(report)) {
        if (!byLetter() || own_ == 0) {
          mailbox.send(by_part[own_], report, 0);
        } else if constexpr (kLetters) {
          pigeonholes[blockIdx.x].post(address(), letterOf(report, rule.isClear(report)));
        }
      }
    }
    if (own_ != 0) return false;
    // The first warp is the last to get here.
    if (const int from = blockSize() - threadIndex(); byLetter() && from < count_)
      by_part[from] = reportIn(pigeonholes[blockIdx.x + from].collect(address()));
    if (byLetter() || (count_ > 1 && warpIndex() == 0)) {
      mailbox.receive(count_ * static_cast<int>(sizeof report));
      report = meetReports(by_part, count_);
    }
    return true;
  }

  /// Whether a part's leader, which is the row's if it is alone, is not below a score that the
  /// row's leader reaches. It needs `gather` and a barrier.
  TD_SHARED static bool reaches(int part, int count, float score) {
    return count == 1 || !(shared().by_part[part].score < score);
  }

  TD_SHARED void close(Status status, int token) const {
    if (threadIndex() == 0)
      job_.outputs.writeToken(row_, status == Status::kRunning ? token : 0, status);
  }

 private:
  struct Shared {
    Mailbox mailbox;
    WarpReport by_warp[kMostWarps];
    WarpReport by_part[kLetters ? kMostParts : kMaxClusterSize];
  };

  TD_SHARED static Shared& shared() {
    __shared__ Shared space;
    return space;
  }

  TD_SHARED bool byLetter() const { return kLetters && count_ > clusterSize(); }

  /// Launches that run at the same time write their tokens to different places.
  TD_SHARED const void* address() const { return job_.outputs.tokens + row_; }

  /// A letter has no room for the rival, so a token that it comes close to is given as -1.
  TD_SHARED static uint64_t letterOf(const WarpReport& report, bool clear) {
    return uint64_t{bitsOf(report.score)} << 32 | static_cast<uint32_t>(clear ? report.token : -1);
  }

  TD_SHARED static WarpReport reportIn(uint64_t letter) {
    return {0, static_cast<int32_t>(letter), floatFromBits(letter >> 32), -kInfinity};
  }

  const SampleJob& job_;
  int count_;
  int row_;
  int own_;
};

}  // namespace tokendraw::kernels::cuda
