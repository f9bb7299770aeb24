// Tokens that a block holds in its registers, eight to a thread. Every question about them is a few
// instructions and a reduction.
#pragma once

#include "kernels/draw/cuda/group.cuh"
#include "kernels/draw/cuda/ranking.cuh"

namespace tokendraw::kernels::cuda {

/// All threads of the block call each function and get the same answer.
template <class Tokens>
struct Held {
  Values values;
  Tokens tokens;

  TD_SHARED int countFrom(Rank floor) const {
    return static_cast<int>(blockSum(countOf(values, tokens, floor)));
  }

  TD_SHARED Tally tally(Rank floor, Scale scale) const {
    Tally own{};
    addToTally(own, values, tokens, floor, scale);
    return {BlockWorkers::sum(own.count), blockSum(own.mass)};
  }

  /// The floor of the best `count` tokens of a floor, or of all of it. None is above `top`.
  TD_SHARED Rank cutByCount(Rank floor, float top, int count) const {
    if (const Rank cut = cutByHistogram(floor, top, count); cut != kNoToken) return cut;
    const Rank last = lastFrom(floor);
    const Level level = levelFor(static_cast<uint32_t>(count), last, top, [&](float least) {
      // A comparison gives a float in one instruction.
      float sums[2] = {};
#pragma unroll
      for (int i = 0; i < kPerLane; ++i) sums[i % 2] += values.at[i] >= least ? 1.0F : 0.0F;
      return blockSum(nearestUint32(sums[0] + sums[1]));
    });
    return tightened(level.exact ? floorAt(level.value) : cutAmongTies(level.value, count, last));
  }

  /// The shortest prefix of a floor that reaches `goal`, or all of it.
  TD_SHARED Cut cutByMass(Rank floor, float top, Scale scale, Mass goal) const {
    const Tally all = tally(floor, scale);
    if (all.mass < goal) return {floor, all};
    if (all.count <= kFew) return cutFewByMass(floor, scale, goal);
    floor = lastFrom(floor);
    Mass weights[kPerLane];
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) weights[i] = scale.weight(values.at[i]);
    const auto mass_from = [&](float least) {
      Mass own = 0;
#pragma unroll
      for (int i = 0; i < kPerLane; ++i) own += values.at[i] >= least ? weights[i] : 0;
      return blockSum(own);
    };
    const float last = levelFor(goal, floor, top, mass_from).value;
    Tally kept = tally(rankOf(last, 0) + 1, scale);
    const Mass each = scale.weight(last);
    const Mass ties = (goal - kept.mass + each - 1) / each;
    kept = {kept.count + static_cast<int32_t>(ties), kept.mass + ties * each};
    return {tightened(cutAmongTies(last, kept.count, floor)), kept};
  }

  /// Sorts the tokens of a floor into `list`, and returns their number. It may be at most
  /// `kMaxListedBest`, and the list has room for twice that.
  TD_SHARED int sortInto(Rank* list, Rank floor) const {
    Rank* unsorted = list + kMaxListedBest;
    const int total = writeTo(unsorted, floor);
    TD_FOR (int own = threadIndex(); own < total; own += blockSize())
      list[countBefore(unsorted[own], unsorted, total)] = unsorted[own];
    __syncthreads();
    Stopwatch::lap(Stage::kSort);
    return total;
  }

  /// The same for the best `count`, one by one, which is quicker for a handful.
  TD_SHARED int pickInto(Rank* list, int count) const {
    Rank last = ~Rank{0};
    int picked = 0;
    TD_FOR (; picked < count; ++picked) {
      Rank own = kNoToken;
#pragma unroll
      for (int i = 0; i < kPerLane; ++i) own = larger(own, rank(i) < last ? rank(i) : kNoToken);
      last = blockMax(own);
      if (last < kUnmasked) break;
      if (threadIndex() == 0) list[picked] = last;
    }
    __syncthreads();
    Stopwatch::lap(Stage::kSort);
    return picked;
  }

 private:
  static constexpr int kFew = 128;

  TD_SHARED Rank rank(int i) const { return rankOf(values.at[i], tokens[i]); }

  /// Lists the tokens of a floor in no order, and returns their number.
  TD_SHARED int writeTo(Rank* list, Rank floor) const {
    auto [at, total] = blockPrefix(countOf(values, tokens, floor));
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      if (tokens.admits(floor, values, i)) list[at++] = rank(i);
    }
    __syncthreads();
    return static_cast<int>(total);
  }

  /// Each token sums those before it, which takes fewer barriers than a search.
  TD_SHARED Cut cutFewByMass(Rank floor, Scale scale, Mass goal) const {
    __shared__ Rank ranks[kFew];
    __shared__ Mass weights[kFew];
    __shared__ Cut found;
    const int total = writeTo(ranks, floor);
    TD_FOR (int own = threadIndex(); own < total; own += blockSize())
      weights[own] = scale.weight(valueOf(ranks[own]));
    __syncthreads();
    TD_FOR (int own = threadIndex(); own < total; own += blockSize()) {
      Tally through{};
#pragma unroll 4
      for (int other = 0; other < total; ++other) {
        const bool counts = ranks[other] >= ranks[own];
        through = {through.count + (counts ? 1 : 0), through.mass + (counts ? weights[other] : 0)};
      }
      if (through.mass >= goal && through.mass - weights[own] < goal) found = {ranks[own], through};
    }
    __syncthreads();
    Stopwatch::lap(Stage::kCut);
    return found;
  }

  /// Gives `kNoToken` if the bin of the cut has more tokens than a warp has lanes.
  TD_SHARED Rank cutByHistogram(Rank floor, float top, int count) const {
    constexpr int kEach = 8;
    constexpr uint32_t kLastBin = kEach * kLanes - 1;
    __shared__ alignas(16) int sizes[kEach * kLanes];
    __shared__ int found;
    __shared__ Rank in_bin[kLanes];
    TD_FOR (int bin = threadIndex(); bin <= kLastBin; bin += blockSize()) sizes[bin] = 0;
    if (threadIndex() == 0) found = 0;
    // A narrow range gets finer bins.
    const float gain = fmaxf(1, fminf(64 * roughReciprocal(top - valueOf(floor)), 0x1p20F));
    const auto bin_of = [&](int i) {
      return DistanceBins<5>{top, gain}.of(values.at[i], kLastBin);
    };
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      if (tokens.admits(floor, values, i)) atomicAdd(&sizes[bin_of(i)], 1);
    }
    __syncthreads();
    int own[kEach];
    memcpy(own, __builtin_assume_aligned(sizes + kEach * laneIndex(), 16), sizeof own);
    __syncthreads();
    int sum = 0;
#pragma unroll
    for (const int size : own) sum += size;
    int before = warpPrefix(sum) - sum;
    if (__shfl_sync(kAllLanes, before + sum, kLanes - 1) <= count) return tightened(floor);
    // The last bin with fewer than `count` before it, and that number.
    uint32_t end = 0;
#pragma unroll
    for (int n = 0; n < kEach; ++n) {
      if (before < count) end = (kEach * laneIndex() + n) << 16 | before;
      before += own[n];
    }
    end = WarpMax{}(end);
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      if (bin_of(i) != end >> 16 || !tokens.admits(floor, values, i)) continue;
      if (const int at = addInShared(found, 1); at < kLanes) in_bin[at] = rank(i);
    }
    __syncthreads();
    const int size = found;
    __syncthreads();
    if (size > kLanes) return kNoToken;
    const Rank candidate = laneIndex() < size ? in_bin[laneIndex()] : kNoToken;
    const int place = static_cast<int>(end & 0xffff) + 1 + countBefore<4>(candidate, in_bin, size);
    Stopwatch::lap(Stage::kCut);
    return WarpMax{}(place == count ? candidate : kNoToken);
  }

  struct Level {
    float value;
    bool exact;  ///< Whether the tokens of that value or more are just as many as wanted.
  };

  /// The highest value whose `measure` reaches `goal`, which that of the floor's value does.
  template <class T, class Measure>
  TD_SHARED static Level levelFor(T goal, Rank floor, float top, Measure measure) {
    // Unlike a key, the code of a negative value ends in zeros where its mantissa does.
    const auto key_of = [](uint32_t code) { return code - (~code >> 31); };
    constexpr uint32_t kLastBitsOfHalves = 1U << 16 | 1U << 13;
    const auto lowest = static_cast<uint32_t>(floor >> 32);
    const uint32_t highest = keyOf(top);
    if (lowest == highest) return {top, false};
    uint32_t code = 0;
    TD_FOR (uint32_t bit = 1U << 31; bit != 0; bit >>= 1) {
      const uint32_t probe = key_of(code | bit);
      if (probe <= lowest) {
        code |= bit;
      } else if (probe <= highest) {
        const T reached = measure(valueOfKey(probe));
        // Tokens can weigh nothing, so a mass that is just right says nothing.
        if (!std::is_same_v<T, Mass> && reached == goal) return {valueOfKey(probe), true};
        if (reached >= goal) code |= bit;
      }
      const uint32_t next = key_of(code + 1);
      if ((bit & kLastBitsOfHalves) != 0 && next > lowest && measure(valueOfKey(next)) < goal)
        break;
    }
    return {valueOfKey(key_of(code)), false};
  }

  /// The floor of the best `count`, of which the last has this value and reaches `lowest`.
  TD_SHARED Rank cutAmongTies(float value, int count, Rank lowest) const {
    const int most = value == valueOf(lowest) ? tokenOf(lowest) : rowSpace().row.vocab_size;
    int last = 0;
    TD_FOR (int bit = 1 << highestBit(most | 1); bit != 0; bit >>= 1) {
      const int reached = countFrom(rankOf(value, last + bit - 1));
      if (reached == count) return rankOf(value, last + bit - 1);
      if (reached < count) last += bit;
    }
    return rankOf(value, last);
  }

  TD_SHARED Rank lastFrom(Rank floor) const {
    Rank last = ~Rank{0};
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      if (rank(i) >= floor) last = smaller(last, rank(i));
    }
    return ~blockMax(~last);
  }

  /// A floor under the last of its tokens could admit others that are not held.
  TD_SHARED Rank tightened(Rank floor) const {
    if constexpr (std::is_same_v<Tokens, Scattered>) floor = lastFrom(floor);
    Stopwatch::lap(Stage::kCut);
    return floor;
  }
};

/// Takes up the first `count` tokens of the list, in any order.
TD_SHARED Held<Scattered> holdList(int count) {
  static_assert(kListCapacity == kPerLane * kThreads);
  Held<Scattered> held;
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    const int at = i * kThreads + threadIndex();
    const Rank rank = at < count ? workspace().list[at] : rankOf(-kInfinity, 0);
    held.values.at[i] = valueOf(rank);
    held.tokens.at[i] = tokenOf(rank);
  }
  return held;
}

/// The floor of the best `count` among the list's first `listed`, which lie from `floor` to `top`.
inline __device__ __noinline__ Rank cutList(int listed, Rank floor, float top, int count) {
  return holdList(listed).cutByCount(floor, top, count);
}

}  // namespace tokendraw::kernels::cuda
