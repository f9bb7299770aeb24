// The loops that decide.h asks for, over a short row that one warp has to itself. The row stays in
// the first cache, so each loop reads it again and nothing is kept.
#pragma once

#include "kernels/draw/cuda/race.cuh"
#include "kernels/draw/cuda/sums.cuh"

namespace tokendraw::kernels::cuda {

/// For rows without edits, of at most a tile for each lane.
template <class Reader>
class WarpRow {
 public:
  static constexpr bool kQuick = false;
  static constexpr bool kSecondTry = true;
  static constexpr bool kTokenOnly = true;
  static constexpr float kSmallNucleus = 0;
  static constexpr bool kEdits = false;

  TD_SHARED WarpRow(const RowShape& shape, const Clocks& clocks, float temperature)
      : reader_(shape), clocks_(clocks), temperature_(temperature) {}

  TD_SHARED int32_t vocabSize() const { return reader_.row().vocab_size; }
  TD_SHARED static bool looksFlat(Scale /*scale*/) { return true; }

  TD_SHARED Rank peak() const {
    float own = -kInfinity;
    forEachGroup([&](int, const Values& values) { own = maxOrNan(own, values.maximum()); });
    return rankOf(warpMaximum(own), 0);
  }

  TD_SHARED Rank best(Rank peak) const {
    int own = vocabSize() - 1;
    forEachGroup([&](int first, const Values& values) {
      const int index = values.find(valueOf(peak));
      if (index < kPerLane) own = smaller(own, first + index);
    });
    return rankOf(valueOf(peak), __reduce_min_sync(kAllLanes, own));
  }

  TD_SHARED Mass totalMass(View /*view*/, Scale scale) const { return exactTotalMass(scale); }

  TD_SHARED Mass exactTotalMass(Scale scale) const {
    Mass mass = 0;
    forEachGroup<2>([&](int, const Values& values) { mass += massOfTile(values, scale); });
    return mass;
  }

  TD_SHARED Tally tally(Rank floor, Scale scale) const {
    Tally own{};
    forEachGroup<1>([&](int first, const Values& values) {
      if (values.maximum() >= valueOf(floor))
        addToTally(own, values, first, Threshold(floor), scale);
    });
    return {static_cast<int32_t>(WarpSum{}(static_cast<uint32_t>(own.count))), WarpSum{}(own.mass)};
  }

  TD_SHARED Mass estimateMass(Rank floor, Scale scale, Mass /*goal*/, Mass /*doubt*/) const {
    Mass own = 0;
    forEachGroup([&](int first, const Values& values) {
      own += roughMassOf(values, first, Threshold(floor), scale);
    });
    return WarpSum{}(own);
  }

  /// Finds the cut's value bit by bit.
  TD_SHARED Rank cutByCount(float /*top*/, int32_t count) const {
    constexpr uint32_t kSign = 1U << 31;
    uint32_t key = 0;
    TD_FOR (uint32_t bit = kSign; bit >= kLastKeyBit; bit >>= 1) {
      const int reaching = countFromValue(valueOfKey(key | bit));
      if (reaching >= count) key |= bit;
      if (reaching == count) return larger(Rank{key} << 32, kUnmasked);
    }
    if (key < kSign) key |= kLastKeyBit - 1;
    if (Rank{key} << 32 < kUnmasked) return kUnmasked;
    return nthTie(valueOfKey(key), count - countFromValue(valueOfKey(key + 1)));
  }

  TD_SHARED Rank race(Rank peak, Rank floor, Scale scale, Mass /*mass*/) const {
    const Threshold threshold(floor);
    const RoughTileClock own_clock = clocks_.roughTile(laneIndex());
    Contender own;
    float needed = kLeastWinningScore;
    forEachGroup<1>([&](int first, const Values& values) {
      const RoughTileClock tile_clock{__shfl_sync(kAllLanes, own_clock.bits, tileOf(first))};
      const float maximum = values.maximum();
      const float bound = roughScore(scale.log2Weight(maximum), tile_clock.earliest());
      if (!__any_sync(kAllLanes, maximum >= valueOf(floor) && bound >= needed)) return;
      const PhiloxWords random[] = {clocks_.tokenWords(first), clocks_.tokenWords(first + 4)};
#pragma unroll
      for (int i = 0; i < kPerLane; ++i) {
        const float score = roughScore(scale.log2Weight(values.at[i]),
                                       tile_clock.of(first + i, random[i / 4].words[i % 4]));
        if (score >= needed && threshold.admits(values.at[i], first + i))
          own.meet({rankOf(values.at[i], first + i), score}, clocks_, temperature_);
      }
      needed = fmaxf(needed, warpMaximum(own.score) - 2 * kScoreMargin);
    });
    const Rank winner = championOf(own, clocks_, temperature_, WarpMax{});
    // There is a winner unless the caller changes the logits under a running call.
    return winner != kNoToken ? winner : peak;
  }

 private:
  using Stored = Packed<typename Reader::Logit>;
  /// Below it, the keys of this type's values tell nothing.
  static constexpr uint32_t kLastKeyBit = 1U << (Stored::kWide ? 0 : Stored::kBrain ? 16 : 13);

  /// Masked groups fill the last batch.
  template <int kBatch = 4, class Visit>
  TD_SHARED void forEachGroup(Visit visit) const {
    TD_FOR (int tile = 0; tile < reader_.row().tiles; tile += kBatch) {
      Several<int, kBatch> groups;
#pragma unroll
      for (int n = 0; n < kBatch; ++n) groups.at[n] = groupOfLane(tile + n);
      const auto values = reader_.valuesOf(reader_.load(groups), groups);
#pragma unroll
      for (int n = 0; n < kBatch; ++n) visit(groups.at[n] * kPerLane, values.at[n]);
    }
  }

  TD_SHARED int countFromValue(float least) const {
    // A comparison gives a float in one instruction, and the adders for floats are idle.
    float own = 0;
    forEachGroup([&](int, const Values& values) {
      float in_group = 0;
#pragma unroll
      for (const float value : values.at) in_group += value >= least ? 1.0F : 0.0F;
      own += in_group;
    });
    return static_cast<int>(WarpSum{}(nearestUint32(own)));
  }

  /// Of the tokens that have this value, counting from 1.
  TD_SHARED Rank nthTie(float tied, int n) const {
    int found = vocabSize() - 1;
    forEachGroup([&](int first, const Values& values) {
      int own = 0;
#pragma unroll
      for (const float value : values.at) own += value == tied ? 1 : 0;
      const int through = warpPrefix(own);
      int seen = through - own;
#pragma unroll
      for (int i = 0; i < kPerLane; ++i) {
        if (values.at[i] == tied && ++seen == n) found = first + i;
      }
      n -= __shfl_sync(kAllLanes, through, kLanes - 1);
    });
    return rankOf(tied, __reduce_min_sync(kAllLanes, found));
  }

  Reader reader_;
  Clocks clocks_;
  float temperature_;
};

}  // namespace tokendraw::kernels::cuda
