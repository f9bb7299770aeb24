// Stateless tokens with only a temperature, where each tile can have a warp to itself. Giving every
// token its clock is then quicker than finding out which need one.
#include <algorithm>

#include "kernels/draw/cuda/launch.h"
#include "kernels/draw/cuda/leader.cuh"
#include "kernels/draw/cuda/loose_group.cuh"
#include "kernels/draw/cuda/parts.cuh"
#include "kernels/draw/decide.h"
#include "kernels/instances/jobs.h"

namespace tokendraw::kernels::cuda {
namespace {

using Parts = RowParts<true>;

struct ByScore {
  float temperature;

  TD_SHARED static bool lead(WarpReport& own) { return leadWarp(own); }
  TD_SHARED bool isClear(const WarpReport& report) const {
    return report.rival < neededNear(report.score, temperature);
  }
};

/// The tokens of the parts that may hold the winner, for one block.
struct CloseField {
  Floats logits;
  int vocab_size;
  Clocks clocks;
  int parts;
  float needed = 0;
  Scale scale = {};

  template <class Visit>
  TD_SHARED void forGroups(Visit visit) const {
    TD_FOR (int part = 0; part < parts; ++part) {
      if (parts > 1 && Parts::scoreOf(part) < needed) continue;
      const int group = part * blockSize() + threadIndex();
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
__device__ __noinline__ Rank settleExactly(CloseField field, float temperature, float factor) {
  if (field.parts > 1) {
    const float score = Parts::scoreOf(smaller(threadIndex(), field.parts - 1));
    field.needed = neededNear(valueOfKey(blockMax(keyOf(score))), temperature);
  }
  float own = -kInfinity;
  field.forGroups([&](int, const Values& values) { own = maxOrNan(own, values.maximum()); });
  field.scale = {valueOfKey(blockMax(keyOf(own))), factor};
  if (statusOfRow(field.scale.top) != Status::kRunning) return rankOf(field.scale.top, 0);
  return raceExactly(field, field.clocks, temperature);
}

__global__ void __launch_bounds__(kMostThreads)
    drawPlainRows(const __grid_constant__ SampleJob job, int part_count) {
  const Parts parts(job, part_count);
  int row = parts.row();
  int group = parts.own() * blockSize() + threadIndex();
  const Floats logits = job.logits.row(row);
  const float temperature = job.sampling_for_all.temperature;
  Parts::await(row, group);
  letNextKernelStart();

  const uint64_t seed_bits = job.seed.bitsAt(row);
  const uint64_t position_bits = job.position.bitsAt(row);
  LooseGroup loaded;
  loaded.load(logits, job.logits.vocab_size, group);
  parts.prefetch();
  const int64_t position = job.position.fromBits(position_bits);
  const Clocks clocks = job.clocksOf(row, job.seed.fromBits(seed_bits), position);
  const int first = group * kPerLane;
  WarpReport own = kNoLead;
  const Values own_clocks = clocksOfGroup(clocks, clocks.roughTile(tileOf(first)), first);
  meetGroup(own, loaded.values(logits.type), own_clocks, first, temperature);
  if (!parts.gather(own, ByScore{temperature})) return;
  if (!SampleJob::validPosition(position)) return parts.close(Status::kBadInput, 0);
  const int token = warpIndex() == 0 ? settledToken(own, temperature) : 0;
  if (!BlockWorkers::any(token < 0)) return parts.close(Status::kRunning, token);
  const Rank found = settleExactly({logits, job.logits.vocab_size, clocks, part_count}, temperature,
                                   job.sampling_for_all.factor);
  parts.close(statusOfRow(valueOf(found)), tokenOf(found));
}

}  // namespace

bool drawIfPlain(const SampleJob& job, Stream stream) {
  constexpr int32_t kFewestTilesWorthABlock = 4;
  // Letters take as long as a block needs for this many more tiles.
  constexpr int32_t kTilesForLetters = 7;
  static ClusterLauncher launcher(reinterpret_cast<const void*>(&drawPlainRows));
  const auto& limits = launcher.limits();
  const int32_t rows = job.logits.rows;
  const int32_t tiles = tileCount(job.logits.vocab_size);
  const int32_t most_parts = std::clamp(tiles / kFewestTilesWorthABlock, 1, kMostParts);
  // Clusters do not pack a device, and a second wave of large blocks would double the time.
  const int32_t room = limits.multiprocessors * 3 / 4 / rows;
  int32_t cluster_size = clusterSizeFor(limits, std::min(room, most_parts));
  int32_t warps = divideUp(tiles, cluster_size);
  const int32_t spread = std::clamp(blocksWithLetters(limits) / rows, 1, most_parts);
  int32_t parts = cluster_size;
  if (divideUp(tiles, spread) + kTilesForLetters < warps) {
    cluster_size = 1;
    warps = divideUp(tiles, spread);
    parts = divideUp(tiles, warps);
  }
  // With more, the tile kernel gains by leaving most tokens without a clock. It needs long rows to.
  const int32_t most_warps = room == 0 ? kMostWarps / 2 : tiles < 256 ? kMostWarps : 26;
  if (warps > most_warps) return false;
  launcher.launch(limits, {rows * parts, cluster_size, warps * kLanes}, stream, &job, &parts);
  return true;
}

}  // namespace tokendraw::kernels::cuda
