// A histogram of a row's tokens, by count or by mass.
#pragma once

#include "kernels/draw/cuda/look.cuh"
#include "kernels/draw/cuda/ranking.cuh"

namespace tokendraw::kernels::cuda {

/// Numbers the tokens from `ceiling` down to `floor`, best first.
class Bins {
 public:
  /// By the logarithm of the distance from the row's top, which suits any spread of logits.
  TD_SHARED static Bins byDistance(float top, Rank floor) {
    return {floor, rankOf(top, 0), kByDistance};
  }

  /// Evenly by rank, which splits any range, ties too.
  TD_SHARED static Bins byRank(Rank floor, Rank ceiling) {
    const int span_bits = 64 - __clzll(static_cast<int64_t>(ceiling - floor));
    return {floor, ceiling, larger(span_bits - kBinBits, 0)};
  }

  TD_SHARED int of(float value, Rank rank) const {
    return ranked() ? static_cast<int>((ceiling - rank) >> shift) : ofDistance(value);
  }

  TD_SHARED bool ranked() const { return shift != kByDistance; }

  TD_SHARED int ofDistance(float value) const {
    return static_cast<int>(spread().of(value, kBins - 1));
  }

  /// A floor that admits all bins up to `bin`, and little else.
  TD_SHARED Rank floorOf(int bin) const {
    if (ranked() || bin == kBins - 1) return floor;
    return larger(floor, floorAt(spread().edgeOf(bin + 1)));
  }

  /// Likewise a ceiling for the bins from `bin` on.
  TD_SHARED Rank ceilingOf(int bin) const {
    if (ranked() || bin < 2) return ceiling;
    return smaller(ceiling, rankOf(larger(spread().edgeOf(bin - 1), -kLargestFloat), 0));
  }

  Rank floor;
  Rank ceiling;
  int shift;

 private:
  /// From a distance of 1/16 to 4096.
  TD_SHARED DistanceBins<6> spread() const { return {valueOf(ceiling), 16}; }

  static constexpr int kByDistance = -1;
  static constexpr int kBinBits = 10;
  static_assert(kBins == 1 << kBinBits);
};

/// Calls `visit(bin)` for the bins that this thread owns.
template <class Visit>
TD_SHARED void forOwnBins(Visit visit) {
#pragma unroll
  for (int n = 0; n < kBinsPerThread; ++n) visit(kBinsPerThread * threadIndex() + n);
}

TD_SHARED void clearBinCounts() {
  forOwnBins([&](int bin) { workspace().bin_counts[bin] = 0; });
}

TD_SHARED Mass massOfBin(const Workspace& space, int bin) {
  return Mass{space.bin_masses[1][bin]} << 32 | space.bin_masses[0][bin];
}

/// Gives every block of the team the sums of all their bins. Each block sums a slice: a thread
/// fetches a few bins from one block, and hands their sums back to it.
inline __device__ __noinline__ void mergeTeamBins(bool weigh) {
  const int team_size = workspace().team_size;
  Workspace& other = inBlock(workspace(), threadIndex() & (team_size - 1));
  const int first = (clusterRank() * kThreads + threadIndex()) / team_size * kBinsPerThread;
  uint32_t counts[kBinsPerThread];
  Mass masses[kBinsPerThread];
  clusterSync();
#pragma unroll
  for (int n = 0; n < kBinsPerThread; ++n) {
    counts[n] = other.bin_counts[first + n];
    masses[n] = weigh ? massOfBin(other, first + n) : 0;
  }
  for (int step = 1; step < team_size; step *= 2) {
#pragma unroll
    for (int n = 0; n < kBinsPerThread; ++n) {
      counts[n] += __shfl_xor_sync(kAllLanes, counts[n], step);
      if (weigh) masses[n] += __shfl_xor_sync(kAllLanes, masses[n], step);
    }
  }
#pragma unroll
  for (int n = 0; n < kBinsPerThread; ++n) {
    other.bin_counts[first + n] = counts[n];
    if (!weigh) continue;
    other.bin_masses[0][first + n] = static_cast<uint32_t>(masses[n]);
    other.bin_masses[1][first + n] = static_cast<uint32_t>(masses[n] >> 32);
  }
  clusterSync();
  Stopwatch::lap(Stage::kTeam);
}

/// Calls `add(bin, value, admitted)` for each token of `bins`, and for some that are not admitted.
template <class Reader, class Add>
TD_SHARED bool lookIntoBins(View view, Bins bins, Add add) {
  __syncthreads();
  const Threshold threshold(bins.floor);
  const auto visit = [&](int first, const Values& values) {
    if (bins.ranked()) {
#pragma unroll 1
      for (int i = 0; i < kPerLane; ++i) {
        const Rank rank = rankOf(values.pick(i), first + i);
        if (rank >= bins.floor && rank <= bins.ceiling) add(bins.of(0, rank), valueOf(rank), true);
      }
      return;
    }
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      add(bins.ofDistance(values.at[i]), values.at[i], threshold.admits(values.at[i], first + i));
    }
  };
  const bool shared = lookFrom<Reader>(view, bins.floor, visit);
  __syncthreads();
  Stopwatch::lap(Stage::kBin);
  return shared;
}

template <class Reader>
__device__ __noinline__ void countIntoBins(View view, Bins bins) {
  clearBinCounts();
  const auto add = [](int bin, float /*value*/, bool admitted) {
    if (admitted) atomicAdd(&workspace().bin_counts[bin], 1);
  };
  if (lookIntoBins<Reader>(view, bins, add)) mergeTeamBins(false);
}

template <class Reader>
__device__ __noinline__ void weighIntoBins(Bins bins, Scale scale) {
  Workspace& space = workspace();
  forOwnBins([&](int bin) {
    space.bin_counts[bin] = space.bin_masses[0][bin] = space.bin_masses[1][bin] = 0;
  });
  const auto add = [&](int bin, float value, bool admitted) {
    if (!admitted) return;
    const Mass weight = scale.weight(value);
    // Shared memory adds 64 bits only in a retry loop, which ties would stall.
    const auto low = static_cast<uint32_t>(weight);
    const uint32_t carry = atomicAdd(&space.bin_masses[0][bin], low) > ~low ? 1 : 0;
    const uint32_t high = static_cast<uint32_t>(weight >> 32) + carry;
    if (high != 0) atomicAdd(&space.bin_masses[1][bin], high);
    atomicAdd(&space.bin_counts[bin], 1);
  };
  if (lookIntoBins<Reader>(View::kProcessed, bins, add)) mergeTeamBins(true);
}

/// The first bin at which the sum of `measure(bin)` reaches `goal`. If none does, it is `kBins`,
/// with the total before it.
template <class T, class Measure>
TD_SHARED Located locate(T goal, Measure measure) {
  T own = 0;
  forOwnBins([&](int bin) { own += measure(bin); });
  const Prefix<T> prefix = blockPrefix(own);
  if (prefix.total < goal) return {prefix.total, kBins};
  if (prefix.before < goal && goal <= prefix.before + own) {
    Located end{};
    T before = prefix.before;
    forOwnBins([&](int bin) {
      if (before < goal) end = {before, bin};
      before += measure(bin);
    });
    workspace().located = end;
  }
  __syncthreads();
  return workspace().located;
}

TD_SHARED Located locateCount(uint32_t count) {
  return locate(count, [](int bin) { return workspace().bin_counts[bin]; });
}

}  // namespace tokendraw::kernels::cuda
