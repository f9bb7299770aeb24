// The draw for short rows. It needs no second look and few registers, so many blocks run at once.
#include "kernels/draw/cuda/launch.h"
#include "kernels/draw/cuda/opening.cuh"
#include "kernels/draw/cuda/short_row.cuh"
#include "kernels/draw/decide.h"
#include "kernels/instances/jobs.h"

namespace tokendraw::kernels::cuda {
namespace {

struct TileWorkers : BlockWorkers {
  TD_SHARED static int32_t count() { return blockSize(); }
};

/// The end of any row that wants more than its token, or has a close race. It is apart so that the
/// others have no call to give up registers for.
template <class Job>
__device__ __noinline__ void finishShortRow(LooseGroup group, DataType type) {
  static_assert(kHandoverScratchBytes >= 2 * kMaxListedBest * sizeof(Rank));
  __shared__ Rank list[kHandoverScratchBytes / sizeof(Rank)];
  RowSpace& space = rowSpace();
  const Needs needs = space.needs;
  Draw draw{space.plan.status};
  if (draw.status == Status::kRunning) {
    ShortRow<Job::kEdits, true> loops(group, type, needs, list);
    draw = report(loops, needs, loops.peak(View::kProcessed),
                  [&](Rank peak) { return choose(loops, space.plan.sampling, needs, peak); });
  }
  closeKept<TileWorkers, Job>(static_cast<int>(blockIdx.x), draw, list);
}

/// A `kRoomy` kernel has twice the registers, which spares a row that reports much spilling.
template <class Job, bool kRoomy>
__global__ void __launch_bounds__(kLongestShortRow / kPerLane, kRoomy ? 1 : 2)
    drawShortRows(const __grid_constant__ Job job, Timeline* timelines) {
  RowSpace& space = rowSpace();
  const RowPlan& plan = space.plan;
  const auto row = static_cast<int>(blockIdx.x);
  const Floats logits = job.logits.row(row);
  const int vocab_size = job.logits.vocab_size;
  if (threadIndex() == 0) prepareRow(job, row, {logits.data, vocab_size, tileCount(vocab_size)});
  Stopwatch::prepare(timelines);
  awaitPreviousKernel();
  letNextKernelStart();
  Stopwatch::start();

  LooseGroup group;
  openRow<TileWorkers>(job, row, [&] { group.load(logits, vocab_size, threadIndex()); });
  const Needs needs = space.needs;
  const bool running = plan.status == Status::kRunning;
  if (Job::kEdits && running && needs.any(Needs::kEdits)) mergeBans<TileWorkers>();
  Rank winner = kNoToken;
  if (running && !needs.any(Needs::kReport)) {
    ShortRow<Job::kEdits, false> loops(group, logits.type, needs, nullptr);
    const Rank peak = loops.peak(View::kProcessed);
    if (statusOfRow(valueOf(peak)) == Status::kRunning)
      winner = choose(loops, plan.sampling, needs.unreported(), peak).winner;
  }
  if (winner == kNoToken) {
    keepJob(job);
    group.load(logits, vocab_size, threadIndex());
    return finishShortRow<Job>(group, logits.type);
  }
  job.template close<TileWorkers>(row, plan, {Status::kRunning, tokenOf(winner)});
  Stopwatch::lap(Stage::kClose);
}

/// Returns whether the batch suited the kernel.
template <bool kRoomy, class Job>
bool launchIfSuited(const Job& job, Stream stream) {
  static ClusterLauncher launcher(reinterpret_cast<const void*>(&drawShortRows<Job, kRoomy>));
  const auto& limits = launcher.limits();
  const int32_t rows = job.logits.rows;
  const int32_t threads = tileCount(job.logits.vocab_size) * kLanes;
  // The next call's blocks need the other half of the registers to start early.
  if (kRoomy && int64_t{rows} * threads > limits.multiprocessors * kThreads) return false;
  const Timeline* timelines = kTimelines ? timelinesFor(rows, stream) : nullptr;
  launcher.launch(limits, {rows, 1, threads, sizeof(RowSpace)}, stream, &job,
                  static_cast<const void*>(&timelines));
  return true;
}

}  // namespace

template <class Job>
void drawShort(const Job& job, Stream stream) {
  if (!launchIfSuited<true>(job, stream)) launchIfSuited<false>(job, stream);
}

template void drawShort(const SampleJob&, Stream);
template void drawShort(const EditingJob&, Stream);

}  // namespace tokendraw::kernels::cuda
