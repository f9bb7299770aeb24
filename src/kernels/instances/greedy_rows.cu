// Stateless greedy tokens. Each thread keeps the best group that it meets, so a row needs neither
// tiles nor a second look, and can be read in aligned pieces wherever it starts.
#include <algorithm>
#include <bit>

#include "kernels/draw/cuda/launch.h"
#include "kernels/draw/cuda/parts.cuh"
#include "kernels/draw/decide.h"
#include "kernels/instances/jobs.h"

namespace tokendraw::kernels::cuda {
namespace {

/// A report's score is its token's value. Ranks leave no close calls.
struct ByRank {
  TD_SHARED static WarpReport reportOf(Rank rank) { return {0, tokenOf(rank), valueOf(rank), 0}; }
  TD_SHARED static bool lead(WarpReport& own) {
    own = reportOf(WarpMax{}(rankOf(own.score, own.token)));
    return laneIndex() == 0;
  }
};

constexpr int kVectorsAtOnce = 4;
template <class Logit>
constexpr int kGroupsAtOnce = kVectorsAtOnce * sizeof(uint4) / sizeof(Packed<Logit>);

/// The best token of this thread's share of the groups from `begin` to `end`, which count from the
/// token `head`.
template <class Logit>
TD_SHARED Rank bestOfGroups(const Logit* logits, int head, int begin, int end) {
  const Logit* aligned = logits + head;
  float best = -kInfinity;
  int best_group = 0;
  Packed<Logit> kept = loadAligned<Logit>(aligned, 0, 0);
  TD_FOR (int first = begin + threadIndex(); first < end;
          first += kGroupsAtOnce<Logit> * blockSize()) {
    Packed<Logit> loaded[kGroupsAtOnce<Logit>];
#pragma unroll
    for (int n = 0; n < kGroupsAtOnce<Logit>; ++n)
      loaded[n] = loadAligned<Logit>(aligned, end * kPerLane, first + n * blockSize());
#pragma unroll
    for (int n = 0; n < kGroupsAtOnce<Logit>; ++n) {
      const float maximum = loaded[n].maximum();
      best_group = maximum > best ? first + n * blockSize() : best_group;
      kept = maximum > best ? loaded[n] : kept;
      best = maxOrNan(best, maximum);
    }
  }
  return rankOf(best, head + best_group * kPerLane + kept.unpack().find(best));
}

// Aiming at a second block would leave too few registers for the loads to overlap.
template <class Logit>
__global__ void __launch_bounds__(kMostThreads, 1)
    drawGreedyRows(const __grid_constant__ SampleJob job) {
  const RowParts<false> parts(job, clusterSize());
  const auto* logits = static_cast<const Logit*>(job.logits.row(parts.row()).data);
  const int vocab_size = job.logits.vocab_size;
  const auto to_aligned = (0 - reinterpret_cast<uintptr_t>(logits)) % sizeof(uint4) / sizeof(Logit);
  int head = smaller(static_cast<int>(to_aligned), vocab_size);
  const int groups = (vocab_size - head) / kPerLane;
  const int span = divideUp(groups, clusterSize());
  // The tokens before the groups go to the first threads, and those after them to the last.
  int loose = vocab_size;
  if (parts.own() == clusterSize() - 1)
    loose = head + groups * kPerLane + blockSize() - 1 - threadIndex();
  if (parts.own() == 0 && threadIndex() < head) loose = threadIndex();
  int begin = parts.own() * span;
  int end = smaller(begin + span, groups);
  parts.await(head, begin, end, loose);
  // Beside a longer kernel, the next one's blocks would land unevenly.
  if (span <= kGroupsAtOnce<Logit> * blockSize()) letNextKernelStart();

  const uint64_t position_bits = job.position.bitsAt(parts.row());
  const Logit loose_logit = loose < vocab_size ? logits[loose] : Logit{};
  Rank best = bestOfGroups(logits, head, begin, end);
  letNextKernelStart();
  if (loose < vocab_size) best = larger(best, rankOf(readLogit(widen(loose_logit)), loose));
  WarpReport own = ByRank::reportOf(best);
  if (!parts.gather(own, ByRank{}) || warpIndex() != 0) return;
  ByRank::lead(own);
  const bool valid = SampleJob::validPosition(job.position.fromBits(position_bits));
  parts.close(valid ? statusOfRow(own.score) : Status::kBadInput, own.token);
}

ClusterLauncher::Layout layoutFor(const ClusterLauncher::Limits& limits, int32_t rows,
                                  int32_t vectors) {
  constexpr int32_t kMostVectorsForOneBlock = 1024;
  constexpr int32_t kVectorsOfALongRow = 16384;
  const int32_t units = limits.multiprocessors;
  // A block alone is quickest once a third of the multiprocessors have a row.
  const bool alone = 3 * rows > units || vectors <= kMostVectorsForOneBlock;
  const int32_t parts =
      alone ? 1
            : clusterSizeFor(limits, std::min(units * 5 / 2 / rows, divideUp(vectors, kThreads)));
  int32_t most_threads = rows * parts <= units ? 2 * kThreads : kThreads;
  if (parts == 1 && (rows <= 2 * units || vectors >= kVectorsOfALongRow)) most_threads *= 2;
  const auto busy = std::bit_ceil(static_cast<uint32_t>(divideUp(vectors, parts * kVectorsAtOnce)));
  return {rows * parts, parts, std::clamp(static_cast<int32_t>(busy), kLanes, most_threads)};
}

template <class Logit>
void launchFor(const SampleJob& job, Stream stream) {
  static ClusterLauncher launcher(reinterpret_cast<const void*>(&drawGreedyRows<Logit>));
  const auto& limits = launcher.limits();
  constexpr auto kPerVector = static_cast<int32_t>(sizeof(uint4) / sizeof(Logit));
  const auto layout =
      layoutFor(limits, job.logits.rows, divideUp(job.logits.vocab_size, kPerVector));
  launcher.launch(limits, layout, stream, &job);
}

}  // namespace

void drawGreedy(const SampleJob& job, Stream stream) {
  withTypeOf(job.logits, [&]<class Logit>(Logit) { launchFor<Logit>(job, stream); });
}

}  // namespace tokendraw::kernels::cuda
