// Stateless tokens with only a temperature. Each warp races its share of a row as it reads it, and
// the best report wins.
#include "kernels/draw/cuda/launch.h"
#include "kernels/draw/cuda/leader.cuh"
#include "kernels/draw/cuda/parts.cuh"
#include "kernels/draw/cuda/shares.cuh"
#include "kernels/draw/decide.h"
#include "kernels/instances/jobs.h"
#include "kernels/instances/plain_plan.h"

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

/// A row's warps take its tiles in turn, and those of a part lie evenly among them.
TD_SHARED WarpShare shareOf(Floats logits, int vocab_size, int part, int parts) {
  return {logits, vocab_size, warpIndex() * parts + part, blockSize() / kLanes * parts};
}

/// Most close races are between the lanes' leaders, and need no second look. That matters, since
/// rare code comes from cold memory. Gives `kNoToken` for the others.
TD_SHARED Rank bestOfLeaders(const WarpReport& own, float needed, Floats logits,
                             const Clocks& clocks, float temperature) {
  const bool near = !(own.score < needed);
  if (!__all_sync(kAllLanes, own.rival < needed && (!near || own.token >= 0))) return kNoToken;
  const Rank rank = near ? rankOf(logits[own.token], own.token) : kNoToken;
  Rank champion = kNoToken;
  TD_FOR (uint32_t left = __ballot_sync(kAllLanes, near); left != 0;
          left ^= 1U << highestBit(left)) {
    const Rank other = __shfl_sync(kAllLanes, rank, highestBit(left));
    if (champion == kNoToken || winsExactly(other, champion, clocks, temperature)) champion = other;
  }
  return champion;
}

/// The tokens that may reach `needed`, for one block.
template <class Tiles>
struct CloseField {
  Floats logits;
  int vocab_size;
  Clocks clocks;
  float temperature;
  int parts;
  float needed = 0;
  Scale scale = {};

  template <class Visit>
  TD_SHARED void forTokens(Visit visit) const {
    TD_FOR (int part = 0; part < parts; ++part) {
      if (!Parts::reaches(part, parts, needed)) continue;
      Tiles(shareOf(logits, vocab_size, part, parts))
          .run(clocks, temperature, [&] { return needed; }, visit);
    }
  }

  template <class Enter>
  TD_SHARED void forOwn(Enter enter) const {
    forTokens([&](float value, float clock, int token) {
      const float score = roughScore(scale.log2Weight(value), clock);
      if (score > kLeastWinningScore) enter(value, token, score);
    });
  }
  TD_SHARED static void leave() {}
};

/// For any close race, or a row that cannot be drawn from. Gives the winner, or else the best
/// value.
template <class Tiles>
__device__ __noinline__ Rank settleExactly(CloseField<Tiles> field, WarpReport report,
                                           float factor) {
  field.needed = neededNear(valueOfKey(blockMax(keyOf(report.score))), field.temperature);
  const Rank leader = blockMax(warpIndex() == 0 ? bestOfLeaders(report, field.needed, field.logits,
                                                                field.clocks, field.temperature)
                                                : kNoToken);
  if (leader != kNoToken) return leader;
  float own = -kInfinity;
  field.forTokens([&](float value, float, int) { own = maxOrNan(own, value); });
  field.scale = {valueOfKey(blockMax(keyOf(own))), factor};
  if (statusOfRow(field.scale.top) != Status::kRunning) return rankOf(field.scale.top, 0);
  return raceExactly(field, field.clocks, field.temperature);
}

/// Shares the warp's best score with its block, and gives what a token needs to have a chance.
/// A masked token has none.
TD_SHARED float neededInBlock(uint32_t& best_key, float own_score, float temperature) {
  uint32_t key = WarpMax{}(keyOf(own_score));
  if (laneIndex() == 0) key = larger(key, atomicMax(&best_key, key));
  const float best = valueOfKey(__shfl_sync(kAllLanes, key, 0));
  return maxOrNan(neededNear(best, temperature), -kLargestFloat);
}

template <class Tiles>
__global__ void __launch_bounds__(kMostThreads, 1)
    drawPlainRows(const __grid_constant__ SampleJob job, PlainPlan plan) {
  __shared__ uint32_t best_score_key;
  if constexpr (Tiles::kSifts) {
    if (threadIndex() == 0) best_score_key = 0;
    __syncthreads();
  }
  const Parts parts(job, plan.parts);
  int row = parts.row();
  const Floats logits = job.logits.row(row);
  WarpShare share = shareOf(logits, job.logits.vocab_size, parts.own(), plan.parts);
  const float temperature = job.sampling_for_all.temperature;
  Parts::await(row, share.first, share.stride);
  if (plan.makes_room) letNextKernelStart();

  // If all lanes read one address, the compiler would wait for it before a sieve asked for its
  // logits. A lone tile is quicker without the shuffle.
  const int row_of_lane = !Tiles::kSifts || laneIndex() == 0 ? row : 0;
  const auto of_row = [](uint64_t bits) {
    return Tiles::kSifts ? __shfl_sync(kAllLanes, bits, 0) : bits;
  };
  const uint64_t seed_bits = job.seed.bitsAt(row_of_lane);
  const uint64_t position_bits = job.position.bitsAt(row_of_lane);
  Tiles tiles(share);
  parts.prefetch();
  const uint64_t seed = job.seed.fromBits(of_row(seed_bits));
  const int64_t position = job.position.fromBits(of_row(position_bits));
  const Clocks clocks = job.clocksOf(row, seed, position);
  WarpReport own = kNoLead;
  tiles.run(
      clocks, temperature, [&] { return neededInBlock(best_score_key, own.score, temperature); },
      Meeting{own, temperature});
  letNextKernelStart();

  if (!parts.gather(own, ByScore{temperature})) return;
  if (!SampleJob::validPosition(position)) return parts.close(Status::kBadInput, 0);
  const int token = warpIndex() == 0 ? settledToken(own, temperature) : 0;
  if (!BlockWorkers::any(token < 0)) return parts.close(Status::kRunning, token);
  const Rank found =
      settleExactly<Tiles>({logits, share.vocab_size, clocks, temperature, plan.parts}, own,
                           job.sampling_for_all.factor);
  parts.close(statusOfRow(valueOf(found)), tokenOf(found));
}

template <class Tiles>
bool launchIfPlanned(const SampleJob& job, PlainPlanner* planner, Stream stream) {
  static ClusterLauncher launcher(reinterpret_cast<const void*>(&drawPlainRows<Tiles>));
  const auto& limits = launcher.limits();
  const int32_t rows = job.logits.rows;
  const auto plan = planner(limits, rows, tileCount(job.logits.vocab_size));
  if (!plan) return false;
  launcher.launch(limits,
                  {rows * plan->parts, plan->cluster_size, plan->warps * kLanes,
                   plan->warps * Tiles::kSharedBytesPerWarp},
                  stream, &job, &*plan);
  return true;
}

}  // namespace

bool drawIfPlain(const SampleJob& job, Stream stream) {
  return launchIfPlanned<LoneTile>(job, planLoneTiles, stream) ||
         withTypeOf(job.logits, [&]<class Logit>(Logit) -> bool {
           return fitsAlignedLoads(job.logits)
                      ? launchIfPlanned<Sieve<Logit, true>>(job, planSieves, stream)
                      : launchIfPlanned<Sieve<Logit, false>>(job, planSieves, stream);
         });
}

}  // namespace tokendraw::kernels::cuda
