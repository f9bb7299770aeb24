// The draw for short rows. It needs no second look and few registers, so many blocks run at once.
#include "kernels/draw/cuda/opening.cuh"
#include "kernels/draw/cuda/short_row.cuh"
#include "kernels/draw/decide.h"
#include "kernels/instances/jobs.h"
#include "kernels/instances/short_rows.h"
#include "kernels/task.cuh"

namespace tokendraw::kernels::cuda {
namespace {

struct TileWorkers : BlockWorkers {
  TD_SHARED static int32_t count() { return blockSize(); }
};

template <class Job>
__global__ void __launch_bounds__(kMostThreads, 2)
    drawShortRows(const __grid_constant__ Job job, Timeline* timelines) {
  static_assert(kHandoverScratchBytes >= kMaxListedBest * sizeof(Rank));
  __shared__ Rank list[Job::kEdits ? kHandoverScratchBytes / sizeof(Rank) : kMaxListedBest];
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
  openRow<TileWorkers>(job, row, [&] { group.load(logits, vocab_size); });
  const Needs needs = space.needs;
  Draw draw{plan.status};
  if (draw.status == Status::kRunning) {
    if (Job::kEdits && needs.any(Needs::kEdits)) mergeBans<TileWorkers>();
    ShortRow<Job::kEdits> loops(group, logits.type, needs, list);
    draw = report(loops, needs, loops.peak(View::kProcessed),
                  [&](Rank peak) { return choose(loops, plan.sampling, needs, peak); });
  }
  Stopwatch::lap(Stage::kReport);
  if (Job::kEdits && plan.handover != Handover::kNone) {
    if (threadIndex() == 0) space.draw = draw;
    __syncthreads();
    closeRow<TileWorkers>(job, row, plan, space.draw, list);
  } else {
    job.template close<TileWorkers>(row, plan, draw);
  }
  Stopwatch::lap(Stage::kClose);
}

}  // namespace

int32_t longest_short_row = kMostThreads * kPerLane;

template <class Job>
void drawShort(const Job& job, Stream stream) {
  const LogitRows& logits = job.logits;
  launchEarly(drawShortRows<Job>,
              {logits.rows, tileCount(logits.vocab_size) * kLanes, sizeof(RowSpace)}, stream, job,
              kTimelines ? timelinesFor(logits.rows, stream) : nullptr);
}

template void drawShort(const SampleJob&, Stream);
template void drawShort(const EditingJob&, Stream);

}  // namespace tokendraw::kernels::cuda
