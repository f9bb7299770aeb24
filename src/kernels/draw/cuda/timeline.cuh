#pragma once

#include "kernels/draw/cuda/timeline.h"
#include "kernels/hopper.cuh"

namespace tokendraw::kernels::cuda {

inline constexpr bool kTimelines = TOKENDRAW_TIMELINES;

class Stopwatch {
 public:
  /// Each row has one of `timelines`, if there are any.
  TD_SHARED static void prepare(Timeline* timelines) {
    if (!kTimelines || threadIndex() != 0) return;
    Timeline* own =
        timelines != nullptr && clusterRank() == 0 ? timelines + clusterIndex() : nullptr;
    ofBlock().timeline_ = own;
    if (own != nullptr) *own = {};
  }

  TD_SHARED static void start() {
    if (kTimelines && threadIndex() == 0) ofBlock().last_ = clock();
  }

  /// Books the time since the last call to `stage`.
  TD_SHARED static void lap(Stage stage) {
    if (!kTimelines || threadIndex() != 0) return;
    Stopwatch& watch = ofBlock();
    const auto now = static_cast<uint32_t>(clock());
    if (watch.timeline_ == nullptr) return;
    Timeline::Total* total = &watch.timeline_->stages[static_cast<int>(stage)];
    asm volatile("red.global.add.u64 [%0], %1;" ::"l"(total),
                 "l"(uint64_t{1} << 32 | (now - watch.last_)));
    watch.last_ = now;
  }

 private:
  TD_SHARED static Stopwatch& ofBlock() {
    __shared__ Stopwatch watch;
    return watch;
  }

  Timeline* timeline_;
  uint32_t last_;
};

}  // namespace tokendraw::kernels::cuda
