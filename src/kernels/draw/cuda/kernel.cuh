// The whole draw in one kernel: a cluster of blocks reads a row, and its team decides it.
#pragma once

#include "kernels/draw/cuda/launch.h"
#include "kernels/draw/cuda/row.cuh"
#include "kernels/draw/cuda/summarise.cuh"

namespace tokendraw::kernels::cuda {

TD_SHARED void mergeBans() {
  RowPlan& plan = workspace().plan;
  plan.bans.merge<ClusterWorkers>(plan.edits.mask, workspace().row.vocab_size);
  if (threadIndex() == 0) plan.edits.mask = plan.bans.merged_mask;
  __syncthreads();
}

/// For any row that the quick path does not finish. A value that lives across a call costs
/// the caller its register, so all calls are made from here, after the quick path is over.
template <class Reader>
__device__ __noinline__ void finishRow(Rank peak, Choice choice) {
  FullRow<Reader> row;
  const Draw draw = report(row, workspace().needs, peak, [&](Rank found) {
    return choice.winner != kNoToken ? choice : chooseFully<Reader>(found);
  });
  // Closing changes state that the rest of the team may still be reading.
  if (Reader::kEdits && workspace().team_size > 1) clusterSync();
  if (threadIndex() == 0) workspace().draw = draw;
}

/// For a block of the team, once it has the summaries. Thread 0 completes the workspace's draw.
template <class Reader>
TD_SHARED void decideRow(const RowShape& shape, Needs needs, bool early) {
  const Sampling sampling = workspace().plan.sampling;
  int token = early ? EarlyRace::winner(sampling.temperature) : -1;
  if (token < 0) {
    QuickRow<Reader> quick(shape);
    const Rank peak = quick.peak(View::kProcessed);
    const bool drawable = statusOfRow(valueOf(peak)) == Status::kRunning &&
                          !(Reader::kEdits && needs.any(Needs::kPivot));
    const Choice choice = drawable ? choose(quick, sampling, needs, peak) : Choice();
    if (choice.winner == kNoToken || needs.any(Needs::kReport))
      return finishRow<typename Reader::Compact>(peak, choice);
    token = tokenOf(choice.winner);
  }
  if (threadIndex() == 0) workspace().draw.token = token;
}

template <class Job>
TD_SHARED void deriveNeeds() {
  Workspace& space = workspace();
  Needs needs(space.plan, Job::kEdits && space.plan.edited());
  if (Job::kEdits && space.plan.handover != Handover::kNone) needs.addHandover(space.plan);
  space.needs = needs;
  space.team_size = needs.any(Needs::kWideLooks) ? clusterSize() : 1;
}

template <class Logit, bool kAligned, class Job>
__global__ void __launch_bounds__(kThreads, 2) drawRows(const __grid_constant__ Job job) {
  using RowReader = Reader<Logit, kAligned, Job::kEdits ? Editing::kInline : Editing::kNone>;
  Workspace& space = workspace();
  RowPlan& plan = space.plan;
  space.mailbox.open();
  const int row = clusterIndex();
  const LogitRows& logits = job.logits;
  const RowShape shape{static_cast<const Logit*>(logits.values.data) + row * logits.pitch,
                       logits.vocab_size, tileCount(logits.vocab_size)};
  StreamingPass<RowReader> pass(shape);
  if (threadIndex() == 0) {
    space.start(shape);
    job.prepare(row, plan);
    if (job.preparedFully()) deriveNeeds<Job>();
  }
  space.mailbox.awaitOpen();
  awaitPreviousKernel();

  pass.start();
  job.template open<BlockWorkers>(row, plan);
  if (threadIndex() == 0 && !job.preparedFully()) deriveNeeds<Job>();
  __syncthreads();

  const Needs needs = space.needs;
  if (plan.status == Status::kRunning) {
    if (Job::kEdits && needs.any(Needs::kEdits) && plan.bans.any()) mergeBans();
    const bool early = racesEarly(needs, shape.tiles);
    // So short a kernel would otherwise end before the next is ready.
    if (early && clusterSize() == kMaxClusterSize) letNextKernelStart();
    const bool in_team = pass.finish(needs);
    // Started any earlier, the next kernel's blocks would land unevenly on a full device.
    letNextKernelStart();
    if (!in_team) return;
    decideRow<RowReader>(shape, needs, early);
  } else {
    // Closing may change the state that the other blocks' plans come from.
    clusterSync();
    if (threadIndex() == 0) space.draw.status = plan.status;
  }
  __syncthreads();
  static_assert(sizeof(Workspace::list) >= kHandoverScratchBytes);
  if (clusterRank() == 0) closeRow<BlockWorkers>(job, clusterIndex(), plan, space.draw, space.list);
}

template <class Logit, bool kAligned, class Job>
void launchKernel(const Job& job, Stream stream) {
  static DrawLauncher launcher(reinterpret_cast<const void*>(&drawRows<Logit, kAligned, Job>));
  launcher.launch(&job, job.logits, Workspace::bytes(job.logits.vocab_size), stream);
}

template <class Logit, class Job>
void drawOnCuda(const Job& job, Stream stream) {
  const auto address = reinterpret_cast<uintptr_t>(job.logits.values.data);
  if (!fitsAlignedLoads(address, job.logits.pitch)) return launchKernel<Logit, false>(job, stream);
  launchKernel<Logit, true>(job, stream);
}

}  // namespace tokendraw::kernels::cuda
