// The whole draw in one kernel: a cluster of blocks reads a row, and its team decides it.
#pragma once

#include "kernels/draw/cuda/launch.h"
#include "kernels/draw/cuda/narrowing.cuh"
#include "kernels/draw/cuda/opening.cuh"
#include "kernels/draw/cuda/summarise.cuh"

namespace tokendraw::kernels::cuda {

/// Closing changes the marks. A slower block of the team that read them afterwards would take other
/// steps than the first, and reach into blocks that have left.
template <class Job>
TD_SHARED void awaitTeamBeforeClosing() {
  const Workspace& space = workspace();
  if (Job::kEdits && space.team_size > 1 && space.needs.any(Needs::kEdits)) clusterSync();
}

/// The end of any row that the quick path does not finish. A value that lives across a call costs
/// the caller its register, so all calls are made from here, after the quick path is over.
template <class Reader, class Job>
__device__ __noinline__ void finishRow(Rank peak, Choice choice) {
  Workspace& space = workspace();
  FullRow<Reader> row;
  Draw draw{space.plan.status};
  if (draw.status == Status::kRunning) {
    draw = report(row, space.needs, peak, [&](Rank found) {
      return choice.winner != kNoToken ? choice : chooseFully<Reader>(found);
    });
    awaitTeamBeforeClosing<Job>();
  }
  static_assert(sizeof space.list >= kHandoverScratchBytes);
  if (clusterRank() == 0) closeKept<BlockWorkers, Job>(clusterIndex(), draw, space.list);
}

template <class Logit, bool kAligned, class Job>
__global__ void __launch_bounds__(kThreads, 2)
    drawRows(const __grid_constant__ Job job, Timeline* timelines) {
  using RowReader = Reader<Logit, kAligned, Job::kEdits ? Editing::kInline : Editing::kNone>;
  Workspace& space = workspace();
  RowPlan& plan = space.plan;
  if (threadIndex() == 0) space.best_score_key = 0;
  space.mailbox.open();
  const int row = clusterIndex();
  const auto shape = RowShape::of<Logit>(job.logits, row);
  StreamingPass<RowReader> pass(shape);
  if (threadIndex() == 0) {
    space.start(shape);
    prepareRow(job, row, shape);
  }
  keepJob(job);
  space.mailbox.awaitOpen();
  Stopwatch::prepare(timelines);
  awaitPreviousKernel();
  Stopwatch::start();

  openRow<BlockWorkers>(job, row, [&] { pass.start(); });
  const Needs needs = space.needs;
  using Compact = typename RowReader::Compact;
  if (plan.status != Status::kRunning) {
    // Closing may change the state that the other blocks' plans come from.
    clusterSync();
    return finishRow<Compact, Job>(kNoToken, {});
  }
  if (Job::kEdits && needs.any(Needs::kEdits)) mergeBans<ClusterWorkers>();
  const bool early = racesEarly(needs);
  // So short a kernel would otherwise end before the next is ready.
  if (early && clusterSize() == kMaxClusterSize) letNextKernelStart();
  const bool in_team = pass.finish(needs);
  // Started any earlier, the next kernel's blocks would land unevenly on a full device.
  letNextKernelStart();
  if (!in_team) return;
  Stopwatch::lap(Stage::kReceive);

  const Sampling sampling = plan.sampling;
  int token = early ? earlyWinner(sampling.temperature) : -1;
  if (early) outliveCluster();
  if (token < 0) {
    QuickRow<RowReader> quick(shape);
    const Rank peak = quick.peak(View::kProcessed);
    const bool drawable = statusOfRow(valueOf(peak)) == Status::kRunning &&
                          !(Job::kEdits && needs.any(Needs::kPivot));
    Choice choice;
    if (drawable && Job::kEdits && !needs.any(Needs::kEdits | Needs::kListAlone)) {
      // Even edits that are skipped slow a look.
      QuickRow<Reader<Logit, kAligned, Editing::kNone>> plain(shape);
      choice = choose(plain, sampling, needs, peak);
    } else if (drawable) {
      choice = choose(quick, sampling, needs, peak);
    }
    if (choice.winner == kNoToken || needs.any(Needs::kReport))
      return finishRow<Compact, Job>(peak, choice);
    token = tokenOf(choice.winner);
    awaitTeamBeforeClosing<Job>();
  }
  if (clusterRank() == 0) job.template close<BlockWorkers>(row, plan, {Status::kRunning, token});
  Stopwatch::lap(Stage::kClose);
}

template <class Logit, bool kAligned, class Job>
void launchKernel(const Job& job, Stream stream) {
  static ClusterLauncher launcher(reinterpret_cast<const void*>(&drawRows<Logit, kAligned, Job>));
  const auto& limits = launcher.limits();
  const Timeline* timelines = kTimelines ? timelinesFor(job.logits.rows, stream) : nullptr;
  launcher.launch(limits,
                  layoutForTiles(limits, job.logits, Workspace::bytes(job.logits.vocab_size)),
                  stream, &job, static_cast<const void*>(&timelines));
}

template <class Logit, class Job>
void drawOnCuda(const Job& job, Stream stream) {
  if (!fitsAlignedLoads(job.logits)) return launchKernel<Logit, false>(job, stream);
  launchKernel<Logit, true>(job, stream);
}

}  // namespace tokendraw::kernels::cuda
