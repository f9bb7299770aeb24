// The whole draw in one kernel: a cluster of blocks reads a row, and its team decides it.
#pragma once

#include "kernels/draw/cuda/launch.h"
#include "kernels/draw/cuda/race.cuh"
#include "kernels/draw/cuda/select.cuh"
#include "kernels/draw/cuda/summarise.cuh"
#include "kernels/draw/decide.h"

namespace tokendraw::kernels::cuda {

/// The loops that `decide` asks for. All threads of the block call each and get the same answer.
template <class Reader>
struct BlockRow {
  TD_SHARED static int32_t vocabSize() { return workspace().vocab_size; }
  TD_SHARED static float rawValue(int32_t token) { return readLogit(workspace().logits[token]); }
  TD_SHARED static int32_t writerIndex() {
    return clusterRank() == 0 ? threadIndex() : kLargestInt;
  }
  TD_SHARED static int32_t writerCount() { return kThreads; }

  TD_SHARED static Rank peak(View view) {
    const TileSummary* summaries = workspace().summaries(view);
    Rank highest = 0;
    forOwnTiles([&](int tile) {
      highest = larger(highest, rankOf(summaries[tile].maximum, tile * kTileSize));
    });
    return blockMax(highest);
  }

  TD_SHARED static Rank best(Rank peak) {
    const float top = valueOf(peak);
    int32_t token = kLargestInt;
    const auto find = [&](int tile, const Values& values) {
#pragma unroll
      for (int i = kPerLane - 1; i >= 0; --i) {
        if (values.at[i] == top) token = firstTokenOfLane(tile) + i;
      }
    };
    Reader::template read<1>(View::kProcessed, {tokenOf(peak) / kTileSize}, find);
    return rankOf(top, smaller(__reduce_min_sync(kAllLanes, token), vocabSize() - 1));
  }

  TD_SHARED static Mass totalMass(View view, Scale scale) {
    const TileSummary* summaries = workspace().summaries(view);
    Mass mass = 0;
    forOwnTiles([&](int tile) { mass += scale.massOf(summaries[tile]); });
    return blockSum(mass);
  }

  TD_SHARED static int32_t unmaskedCount() {
    const bool reported = threadIndex() < clusterSize() * kWarps;
    return static_cast<int32_t>(
        blockSum(reported ? workspace().reports[threadIndex()].unmasked : 0));
  }

  TD_SHARED static int32_t countFrom(View view, Rank floor) {
    return cuda::countFrom<Reader>(view, floor);
  }
  TD_SHARED static Tally tally(Rank floor, Scale scale) { return tallyFrom<Reader>(floor, scale); }
  TD_SHARED static Mass estimateMass(Rank floor, Scale scale) {
    return estimateMassFrom<Reader>(floor, scale);
  }
  TD_SHARED static Rank race(Rank floor, Scale scale) { return raceFrom<Reader>(floor, scale); }

  TD_SHARED static Rank cutByCount(float top, int32_t count) {
    const Bins bins = binsForBest(View::kProcessed, top, count);
    return cuda::cutByCount<Reader>(View::kProcessed, bins, count);
  }
  TD_SHARED static Rank cutByMass(Rank floor, Scale scale, Mass goal) {
    return cuda::cutByMass<Reader>(Bins::byDistance(scale.top, floor), scale, goal);
  }

  TD_SHARED static int32_t list(View view, float top, int32_t count) {
    return listBest<Reader>(view, top, count);
  }
  TD_SHARED static Rank listed(int32_t i) { return workspace().list[i]; }
  TD_SHARED static Tally trimList(int32_t count, Rank floor, Scale scale, float top_p) {
    return listPrefix(count, floor, scale, [&](Mass total) { return nucleusGoal(top_p, total); });
  }
  TD_SHARED static Rank raceList(int32_t count, Scale scale) {
    return cuda::raceList(count, scale);
  }
};

/// Whether a row is likely to need second looks at many tiles.
TD_SHARED bool needsTeam(const RowPlan& plan) {
  const Sampling& sampling = plan.sampling;
  if (plan.wants.top_count > kFewTiles) return true;
  if (sampling.greedy()) return false;
  if (sampling.top_k > 0) return sampling.top_k > kFewTiles;
  return sampling.top_p < 1 || (plan.wants.kept && sampling.min_p > 0);
}

template <class Logit, class Job>
__global__ void __launch_bounds__(kThreads, 2) drawRows(const __grid_constant__ Job job) {
  using RowReader = Reader<Logit, Job::kEdits>;
  Workspace& space = workspace();
  RowPlan& plan = space.plan;
  const int row = clusterIndex();
  const int vocab_size = job.logits.vocab_size;
  const Floats logits = job.logits.row(row);
  if (threadIndex() == 0) {
    space.logits = logits;
    space.vocab_size = vocab_size;
    space.tiles = tileCount(vocab_size);
    space.team_round = 0;
  }
  space.mailbox.open();
  awaitPreviousKernel();

  StreamingPass<RowReader> pass(logits.data, vocab_size);
  job.template open<BlockWorkers>(row, plan);
  if (threadIndex() == 0) space.team_size = needsTeam(plan) ? clusterSize() : 1;
  __syncthreads();

  Draw draw{plan.status};
  if (plan.status == Status::kRunning) {
    if (Job::kEdits && plan.bans.any()) {
      plan.bans.merge<ClusterWorkers>(plan.edits.mask, vocab_size);
      if (threadIndex() == 0) plan.edits.mask = plan.bans.merged_mask;
      __syncthreads();
    }
    if (clusterRank() < space.team_size && plan.needsTileClocks()) computeTileClocks();
    const bool in_team = pass.finish();
    letNextKernelStart();
    if (!in_team) return;
    BlockRow<RowReader> block_row;
    draw = decide(block_row, plan);
  } else if (Job::kEdits) {
    // Closing may change the state that the other blocks' plans come from.
    clusterSync();
  }
  if (clusterRank() == 0) job.template close<BlockWorkers>(row, plan, draw);
}

template <class Logit, class Job>
void launchForType(const Job& job, Stream stream) {
  static DrawLauncher launcher(reinterpret_cast<const void*>(&drawRows<Logit, Job>));
  launcher.launch(&job, job.logits, Workspace::bytes(job.logits.vocab_size, job.anyRaw()), stream);
}

template <class Job>
void drawOnCuda(const Job& job, Stream stream) {
  switch (job.logits.values.type) {
    case DataType::kBf16: return launchForType<Bf16>(job, stream);
    case DataType::kFp16: return launchForType<Fp16>(job, stream);
    default: return launchForType<float>(job, stream);
  }
}

}  // namespace tokendraw::kernels::cuda
