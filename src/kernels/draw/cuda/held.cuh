// Tokens that a block holds in its registers, eight to a thread. Every question about them is a few
// instructions and a reduction, so a cut is found by halving.
#pragma once

#include "kernels/draw/cuda/group.cuh"

namespace tokendraw::kernels::cuda {

/// All threads of the block call each function and get the same answer.
template <class Tokens>
struct Held {
  Values values;
  Tokens tokens;

  TD_SHARED int countFrom(Rank floor) const {
    return static_cast<int>(blockSum(countOf(values, tokens, Threshold(floor))));
  }

  TD_SHARED Tally tally(Rank floor, Scale scale) const {
    Tally own{};
    addToTally(own, values, tokens, Threshold(floor), scale);
    return {BlockWorkers::sum(own.count), blockSum(own.mass)};
  }

  /// The floor of the best `count` tokens of a floor, or of all of it. None is above `top`.
  TD_SHARED Rank cutByCount(Rank floor, float top, int count) const {
    if (countFrom(floor) <= count) return tightened(floor);
    const Level level = levelFor(static_cast<uint32_t>(count), floor, top, [&](float least) {
      // A comparison gives a float in one instruction.
      float sums[2] = {};
#pragma unroll
      for (int i = 0; i < kPerLane; ++i) sums[i % 2] += values.at[i] >= least ? 1.0F : 0.0F;
      return blockSum(nearestUint32(sums[0] + sums[1]));
    });
    return tightened(level.exact ? floorAt(level.value) : cutAmongTies(level.value, count));
  }

  /// The shortest prefix of a floor that reaches `goal`, or all of it.
  TD_SHARED Cut cutByMass(Rank floor, float top, Scale scale, Mass goal) const {
    const Tally all = tally(floor, scale);
    if (all.mass < goal) return {floor, all};
    Mass weights[kPerLane];
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) weights[i] = scale.weight(values.at[i]);
    const float last = levelFor(goal, floor, top, [&](float least) {
                         Mass own = 0;
#pragma unroll
                         for (int i = 0; i < kPerLane; ++i)
                           own += values.at[i] >= least ? weights[i] : 0;
                         return blockSum(own);
                       }).value;
    Tally kept = tally(rankOf(last, 0) + 1, scale);
    const Mass each = scale.weight(last);
    const Mass ties = (goal - kept.mass + each - 1) / each;
    kept = {kept.count + static_cast<int32_t>(ties), kept.mass + ties * each};
    return {tightened(cutAmongTies(last, kept.count)), kept};
  }

  /// Sorts the tokens of a floor into `list`, and returns their number.
  TD_SHARED int sortInto(Rank* list, Rank floor) const {
    Rank own[kPerLane];
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) own[i] = rankOf(values.at[i], tokens[i]);
    const uint32_t count = countOf(values, tokens, Threshold(floor));
    auto [at, total] = blockPrefix(count);
#pragma unroll
    for (const Rank rank : own) {
      if (rank >= floor) list[at++] = rank;
    }
    __syncthreads();
    int before[kPerLane] = {};
#pragma unroll 2
    for (uint32_t other = 0; other < (count > 0 ? total : 0); ++other) {
#pragma unroll
      for (int i = 0; i < kPerLane; ++i) before[i] += list[other] > own[i] ? 1 : 0;
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      if (own[i] >= floor) list[before[i]] = own[i];
    }
    __syncthreads();
    Stopwatch::lap(Stage::kSort);
    return static_cast<int>(total);
  }

 private:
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

  /// The floor of the best `count`, of which the last has this value.
  TD_SHARED Rank cutAmongTies(float value, int count) const {
    int last = 0;
    TD_FOR (int bit = 1 << highestBit(rowSpace().row.vocab_size); bit != 0; bit >>= 1) {
      const int reached = countFrom(rankOf(value, last + bit - 1));
      if (reached == count) return rankOf(value, last + bit - 1);
      if (reached < count) last += bit;
    }
    return rankOf(value, last);
  }

  /// A floor under the last of its tokens could admit others that are not held.
  TD_SHARED Rank tightened(Rank floor) const {
    if constexpr (std::is_same_v<Tokens, Scattered>) {
      Rank last = ~Rank{0};
#pragma unroll
      for (int i = 0; i < kPerLane; ++i) {
        const Rank rank = rankOf(values.at[i], tokens[i]);
        if (rank >= floor) last = smaller(last, rank);
      }
      floor = ~blockMax(~last);
    }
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
