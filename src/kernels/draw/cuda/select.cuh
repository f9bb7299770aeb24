// Exact selection by count or by mass: a histogram finds the bin where the prefix ends, and that
// bin is sorted, or split again if it is too large.
#pragma once

#include "kernels/draw/cuda/list.cuh"
#include "kernels/draw/cuda/look.cuh"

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
    if (shift != kByDistance) return static_cast<int>((ceiling - rank) >> shift);
    const uint32_t bits = bitsOf(fmaf(valueOf(ceiling) - value, kGain, 1.0F));
    return static_cast<int>(smaller((bits - bitsOf(1.0F)) >> kMantissaShift, kBins - 1U));
  }

  /// A floor that admits all bins up to `bin`, and little else.
  TD_SHARED Rank floorOf(int bin) const {
    if (shift != kByDistance || bin == kBins - 1) return floor;
    const float next = floatFromBits(bitsOf(1.0F) + ((bin + 1) << kMantissaShift));
    return larger(floor, floorAt(valueOf(ceiling) - (next - 1) * (1 / kGain)));
  }

  Rank floor;
  Rank ceiling;
  int shift;

 private:
  static constexpr int kByDistance = -1;
  static constexpr int kBinBits = 10;
  static_assert(kBins == 1 << kBinBits);
  // 64 bins to each doubling of the distance, from 1/16 to 4096.
  static constexpr float kGain = 16;
  static constexpr int kMantissaShift = 17;
};

/// Calls `visit(bin)` for the two bins that this thread owns.
template <class Visit>
TD_SHARED void forOwnBins(Visit visit) {
  visit(2 * threadIndex());
  visit(2 * threadIndex() + 1);
}

TD_SHARED Mass massOfBin(const Workspace& space, int bin) {
  return Mass{space.bin_masses[1][bin]} << 32 | space.bin_masses[0][bin];
}

inline __device__ __noinline__ void mergeTeamBins(bool weigh) {
  Workspace& space = workspace();
  uint32_t counts[2] = {};
  Mass masses[2] = {};
  clusterSync();
#pragma unroll 4
  for (int block = 0; block < space.team_size; ++block) {
    const Workspace& other = inBlock(space, block);
#pragma unroll
    for (int n = 0; n < 2; ++n) {
      counts[n] += other.bin_counts[2 * threadIndex() + n];
      if (weigh) masses[n] += massOfBin(other, 2 * threadIndex() + n);
    }
  }
  clusterSync();
#pragma unroll
  for (int n = 0; n < 2; ++n) {
    const int bin = 2 * threadIndex() + n;
    space.bin_counts[bin] = counts[n];
    space.bin_masses[0][bin] = static_cast<uint32_t>(masses[n]);
    space.bin_masses[1][bin] = static_cast<uint32_t>(masses[n] >> 32);
  }
}

template <class Reader>
__device__ __noinline__ void countIntoBins(View view, Bins bins) {
  Workspace& space = workspace();
  forOwnBins([&](int bin) { space.bin_counts[bin] = 0; });
  const auto visit = [&](float value, Rank rank) {
    if (rank <= bins.ceiling) atomicAdd(&space.bin_counts[bins.of(value, rank)], 1);
  };
  const bool shared = lookAtTokens<Reader>(view, bins.floor, visit);
  if (shared) mergeTeamBins(false);
}

template <class Reader>
__device__ __noinline__ void weighIntoBins(Bins bins, Scale scale) {
  Workspace& space = workspace();
  forOwnBins([&](int bin) {
    space.bin_counts[bin] = space.bin_masses[0][bin] = space.bin_masses[1][bin] = 0;
  });
  const auto visit = [&](float value, Rank rank) {
    if (rank > bins.ceiling) return;
    const int bin = bins.of(value, rank);
    const Mass weight = scale.weight(value);
    // Shared memory adds 64 bits only in a retry loop, which ties would stall.
    const auto low = static_cast<uint32_t>(weight);
    const uint32_t carry = atomicAdd(&space.bin_masses[0][bin], low) > ~low ? 1 : 0;
    const uint32_t high = static_cast<uint32_t>(weight >> 32) + carry;
    if (high != 0) atomicAdd(&space.bin_masses[1][bin], high);
    atomicAdd(&space.bin_counts[bin], 1);
  };
  const bool shared = lookAtTokens<Reader>(View::kProcessed, bins.floor, visit);
  if (shared) mergeTeamBins(true);
}

/// The first bin at which the sum of `measure(bin)` reaches `goal`. If none does, it is `kBins`,
/// with the total before it.
template <class T, class Measure>
TD_SHARED Located locate(T goal, Measure measure) {
  const int bin = 2 * threadIndex();
  const T first = measure(bin);
  const T both = first + measure(bin + 1);
  const Prefix<T> prefix = blockPrefix(both);
  if (prefix.total < goal) return {prefix.total, kBins};
  if (prefix.before < goal && goal <= prefix.before + both) {
    workspace().located = goal <= prefix.before + first ? Located{prefix.before, bin}
                                                        : Located{prefix.before + first, bin + 1};
  }
  __syncthreads();
  return workspace().located;
}

inline __device__ __noinline__ Located locateCount(uint32_t count) {
  return locate(count, [](int bin) { return workspace().bin_counts[bin]; });
}

/// Sorts the tokens of a range of bins, which must fit, into the list. Returns their number.
template <class Reader>
__device__ __noinline__ int listBins(View view, Bins bins, int first, int last) {
  Workspace& space = workspace();
  if (threadIndex() == 0) space.list_count = 0;
  const auto visit = [&](float value, Rank rank) {
    const int bin = bins.of(value, rank);
    if (rank > bins.ceiling || bin < first || bin > last) return;
    // The bound holds unless the caller changes the logits under a running step.
    space.list[atomicAdd(&space.list_count, 1) % kListCapacity] = rank;
  };
  const bool shared = lookAtTokens<Reader>(view, bins.floorOf(last), visit);
  const int count = smaller(shared ? mergeTeamLists() : space.list_count, kListCapacity);
  sortList(count);
  return count;
}

/// Bins for just the tokens of one bin.
template <class Reader>
__device__ __noinline__ Bins splitBin(View view, Bins bins, int bin) {
  Rank highest = 0;
  Rank lowest = ~Rank{0};
  const auto visit = [&](float value, Rank rank) {
    if (rank > bins.ceiling || bins.of(value, rank) != bin) return;
    highest = larger(highest, rank);
    lowest = smaller(lowest, rank);
  };
  const bool shared = lookAtTokens<Reader>(view, bins.floorOf(bin), visit);
  lowest = ~reduceLook<WarpMax>(~lowest, shared);
  return Bins::byRank(lowest, reduceLook<WarpMax>(highest, shared));
}

/// The floor of the best `count` tokens of `bins`, or the bins' own floor if they have fewer.
template <class Reader>
__device__ __noinline__ Rank cutByCount(View view, Bins bins, int count) {
  while (true) {
    countIntoBins<Reader>(view, bins);
    const Located end = locateCount(count);
    if (end.bin == kBins) return bins.floor;
    count -= static_cast<int>(end.before);
    if (workspace().bin_counts[end.bin] <= kListCapacity) {
      listBins<Reader>(view, bins, end.bin, end.bin);
      return workspace().list[count - 1];
    }
    bins = splitBin<Reader>(view, bins, end.bin);
  }
}

/// The same for the shortest prefix whose mass reaches `goal`.
template <class Reader>
__device__ __noinline__ Rank cutByMass(Bins bins, Scale scale, Mass goal) {
  while (true) {
    weighIntoBins<Reader>(bins, scale);
    const Located end = locate(goal, [](int bin) { return massOfBin(workspace(), bin); });
    if (end.bin == kBins) return bins.floor;
    goal -= end.before;
    if (workspace().bin_counts[end.bin] <= kListCapacity) {
      const int listed = listBins<Reader>(View::kProcessed, bins, end.bin, end.bin);
      const int kept = listPrefix(listed, 0, scale, [&](Mass) { return goal; }).count;
      return workspace().list[kept - 1];
    }
    bins = splitBin<Reader>(View::kProcessed, bins, end.bin);
  }
}

/// Bins that hold at least the best `count` tokens: that many tiles have their maximum in them.
inline __device__ __noinline__ Bins binsForBest(View view, float top, int count) {
  Workspace& space = workspace();
  Bins bins = Bins::byDistance(top, kUnmasked);
  if (count > space.tiles) return bins;
  const TileSummary* summaries = space.summaries(view);
  forOwnBins([&](int bin) { space.bin_counts[bin] = 0; });
  __syncthreads();
  forOwnTiles([&](int tile) {
    const float maximum = summaries[tile].maximum;
    if (maximum > -kInfinity) atomicAdd(&space.bin_counts[bins.of(maximum, 0)], 1);
  });
  __syncthreads();
  bins.floor = bins.floorOf(smaller(locateCount(count).bin, kBins - 1));
  return bins;
}

/// Sorts the best `count` tokens, or all that are not masked, into the list.
template <class Reader>
__device__ __noinline__ int listBest(View view, float top, int count) {
  Bins bins = binsForBest(view, top, count);
  countIntoBins<Reader>(view, bins);
  const Located end = locateCount(count);
  int last = smaller(end.bin, kBins - 1);
  if (end.bin < kBins && end.before + workspace().bin_counts[last] > kListCapacity) {
    __syncthreads();
    bins.floor = cutByCount<Reader>(view, bins, count);
  }
  return smaller(count, listBins<Reader>(view, bins, 0, last));
}

}  // namespace tokendraw::kernels::cuda
