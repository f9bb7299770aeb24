// Stateless tokens with no filter, where each tile can have a warp to itself. Giving every token
// its clock is then quicker than finding out which need one.
#include <bit>

#include "kernels/draw/cuda/launch.h"
#include "kernels/draw/cuda/lead.cuh"
#include "kernels/draw/cuda/leader.cuh"
#include "kernels/draw/cuda/loose_group.cuh"
#include "kernels/draw/decide.h"
#include "kernels/instances/jobs.h"

namespace tokendraw::kernels::cuda {
namespace {

/// All tokens of a row, for one block.
struct WholeField {
  Floats logits;
  int vocab_size;
  Clocks clocks;
  Scale scale;

  template <class Visit>
  TD_SHARED void forGroups(Visit visit) const {
    TD_FOR (int group = threadIndex(); group * kPerLane < vocab_size; group += blockSize()) {
      LooseGroup loaded;
      loaded.load(logits, vocab_size, group);
      visit(group * kPerLane, loaded.values(logits.type));
    }
  }

  template <class Enter>
  TD_SHARED void forOwn(Enter enter) const {
    forGroups([&](int first, const Values& values) {
      const Values own = clocksOfGroup(clocks, clocks.roughTile(tileOf(first)), first);
      TD_FOR (int i = 0; i < kPerLane; ++i) {
        const float score = roughScore(scale.log2Weight(values.pick(i)), own.pick(i));
        if (score > kLeastWinningScore) enter(values.pick(i), first + i, score);
      }
    });
  }
  TD_SHARED static void leave() {}
};

/// For a close race, or a row that cannot be drawn from. Gives the winner, or else the best value.
__device__ __noinline__ Rank settleExactly(WholeField field, float temperature) {
  float own = -kInfinity;
  field.forGroups([&](int, const Values& values) { own = maxOrNan(own, values.maximum()); });
  field.scale.top = valueOfKey(blockMax(keyOf(own)));
  if (statusOfRow(field.scale.top) != Status::kRunning) return rankOf(field.scale.top, 0);
  return raceExactly(field, field.clocks, temperature);
}

TD_SHARED void closeWith(const SampleJob& job, Status status, int token) {
  if (threadIndex() != 0) return;
  job.outputs.writeToken(clusterIndex(), status == Status::kRunning ? token : 0, status);
}

/// Greedy rows compare ranks, which leave no close calls.
template <bool kGreedy>
TD_SHARED bool leadAmongLanes(WarpReport& own) {
  if (!kGreedy) return leadWarp(own);
  const Rank best = WarpMax{}(rankOf(own.score, own.token));
  own = {0, tokenOf(best), valueOf(best), 0};
  return laneIndex() == 0;
}

template <bool kGreedy>
__global__ void __launch_bounds__(kMostThreads)
    drawPlainRows(const __grid_constant__ SampleJob job) {
  __shared__ Mailbox mailbox;
  __shared__ WarpReport by_warp[kMostWarps];
  __shared__ WarpReport by_block[kMaxClusterSize];
  mailbox.open();
  const int row = clusterIndex();
  const int group = clusterRank() * blockSize() + threadIndex();
  const int first = group * kPerLane;
  const Floats logits = job.logits.row(row);
  const float temperature = job.sampling_for_all.temperature;
  Mailbox::awaitOpen();
  awaitPreviousKernel();
  letNextKernelStart();

  const uint64_t seed_bits = kGreedy ? 0 : job.seed.bitsAt(row);
  const uint64_t position_bits = job.position.bitsAt(row);
  LooseGroup loaded;
  loaded.load(logits, job.logits.vocab_size, group);
  const int64_t position = job.position.fromBits(position_bits);
  const Clocks clocks = job.clocksOf(row, job.seed.fromBits(seed_bits), position);
  WarpReport own = kNoLead;
  if constexpr (kGreedy) {
    const Values values = loaded.values(logits.type);
    own.score = values.maximum();
    own.token = first + values.find(own.score);
  } else {
    const Values own_clocks = clocksOfGroup(clocks, clocks.roughTile(tileOf(first)), first);
    meetGroup(own, loaded.values(logits.type), own_clocks, first, temperature);
  }
  if (leadAmongLanes<kGreedy>(own)) by_warp[warpIndex()] = own;
  __syncthreads();
  if (warpIndex() == 0) {
    own = laneIndex() * kLanes < blockSize() ? by_warp[laneIndex()] : kNoLead;
    if (clusterSize() > 1) {
      if (leadAmongLanes<kGreedy>(own)) mailbox.send(by_block[clusterRank()], own, 0);
      if (clusterRank() == 0) {
        mailbox.receive(clusterSize() * static_cast<int>(sizeof own));
        own = laneIndex() < clusterSize() ? by_block[laneIndex()] : kNoLead;
      }
    }
  }
  if (clusterRank() != 0) return;
  if (position < 0) return closeWith(job, Status::kBadInput, 0);
  if constexpr (kGreedy) {
    if (warpIndex() != 0) return;
    leadAmongLanes<true>(own);
    closeWith(job, statusOfRow(own.score), own.token);
  } else {
    const int token = warpIndex() == 0 ? settledToken(own, temperature) : 0;
    if (!BlockWorkers::any(token < 0)) return closeWith(job, Status::kRunning, token);
    const Rank found = settleExactly(
        {logits, job.logits.vocab_size, clocks, {0, job.sampling_for_all.factor}}, temperature);
    closeWith(job, statusOfRow(valueOf(found)), tokenOf(found));
  }
}

template <bool kGreedy>
bool drawIfItFits(const SampleJob& job, Stream stream) {
  constexpr int32_t kFewestTilesWorthABlock = 8;
  // With more, the tile kernel gains by leaving most tokens without a clock.
  constexpr int32_t kMostTilesOfABlock = kGreedy ? kMostWarps : 26;
  static ClusterLauncher launcher(reinterpret_cast<const void*>(&drawPlainRows<kGreedy>));
  const auto& limits = launcher.limits();
  const int32_t rows = job.logits.rows;
  const int32_t tiles = tileCount(job.logits.vocab_size);
  // Clusters do not pack a device, and a second wave of large blocks would double the time.
  const int32_t room = limits.multiprocessors * 3 / 4 / rows;
  const auto cluster_size = static_cast<int32_t>(std::bit_floor(static_cast<uint32_t>(
      std::max(1, std::min({room, tiles / kFewestTilesWorthABlock, limits.cluster_size})))));
  const int32_t warps = divideUp(tiles, cluster_size);
  if (warps > (room > 0 ? kMostTilesOfABlock : kMostWarps / 2)) return false;
  launcher.launch(limits, {rows, cluster_size, warps * kLanes}, stream, &job);
  return true;
}

}  // namespace

bool drawIfPlain(const SampleJob& job, Stream stream) {
  if (job.more_per_row || job.outputs.beyond_status || job.given.each != nullptr) return false;
  const Sampling& sampling = job.sampling_for_all;
  if (sampling.greedy()) return drawIfItFits<true>(job, stream);
  return !sampling.filters() && drawIfItFits<false>(job, stream);
}

}  // namespace tokendraw::kernels::cuda
