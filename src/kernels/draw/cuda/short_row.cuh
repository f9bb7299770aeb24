// The loops that decide.h asks for, over a row that fits a block's registers: a tile to a warp.
#pragma once

#include "kernels/draw/cuda/held_row.cuh"
#include "kernels/draw/cuda/list.cuh"
#include "kernels/draw/cuda/loose_group.cuh"
#include "kernels/draw/cuda/reader.cuh"

namespace tokendraw::kernels::cuda {

template <bool kHasEdits, bool kSettles>
class ShortRow : public HeldRow<Consecutive, kSettles> {
  using Base = HeldRow<Consecutive, kSettles>;
  using Base::held_;

 public:
  static constexpr bool kEdits = kHasEdits;
  /// A list gives the kept set with the token. A token alone comes sooner without one.
  static constexpr int32_t kLongestRacedList = kSettles ? kMaxListedTopK : 0;

  /// `list` has room for twice `kMaxListedBest` tokens.
  TD_SHARED ShortRow(const LooseGroup& logits, DataType type, Needs needs, Rank* list)
      : list_(list) {
    held_.tokens = {threadIndex() * kPerLane};
    const bool edited = kEdits && needs.any(Needs::kEdits);
    const EditReader reader(rowSpace().row, edited ? View::kProcessed : View::kRaw);
    const Several<int, 1> group{threadIndex()};
    auto edits = reader.loadEdits(group);
    if (needs.any(Needs::kTileClocks) || (kLongestRacedList == 0 && needs.any(Needs::kList)))
      Base::setClocks(clocksOfGroup(Base::plan().clocks, held_.tokens.first));
    held_.values = raw_ = logits.values(type);
    reader.addPending(edits, group);
    edits_ = edits.at[0];
    if (edited) held_.values = applyEdits<false>(raw_, threadIndex(), edits_);
    Stopwatch::lap(Stage::kPass);
  }

  TD_SHARED void pivot(Pivot pivot) {
    if (threadIndex() == 0) rowSpace().plan.edits.pivot = pivot;
    __syncthreads();
    held_.values = applyEdits<true>(raw_, threadIndex(), edits_);
  }

  TD_SHARED Rank peak(View view) const {
    // No mask may hide an invalid logit.
    const float raw = raw_.maximum();
    const float own = kEdits && raw < kInfinity ? in(view).values.maximum() : raw;
    const Rank highest = rankOf(valueOfKey(blockMax(keyOf(own))), 0);
    Stopwatch::lap(Stage::kPeak);
    return highest;
  }

  TD_SHARED Mass totalMass(View view, Scale scale) const {
    return WarpSum{}(acrossWarps(massOfTile(in(view).values, scale)));
  }
  TD_SHARED Mass exactTotalMass(Scale scale) const { return totalMass(View::kProcessed, scale); }

  TD_SHARED int32_t countFrom(View view, Rank floor) const { return in(view).countFrom(floor); }
  TD_SHARED int32_t unmaskedCount() const { return held_.countFrom(kUnmasked); }

  TD_SHARED float value(int32_t token) const { return valueIn(held_.values, token); }
  TD_SHARED float rawValue(int32_t token) const { return valueIn(raw_, token); }

  TD_SHARED int32_t list(View view, float top, int32_t count) const {
    constexpr int32_t kHandful = 8;
    const Held<Consecutive> held = in(view);
    if (count <= kHandful) return held.pickInto(list_, count);
    return held.sortInto(list_, held.cutByCount(kUnmasked, top, count));
  }
  TD_SHARED Tally trimList(int32_t count, Rank floor, Scale scale, float top_p) const {
    return listPrefix(list_, count, floor, scale, top_p);
  }
  TD_SHARED Rank raceList(int32_t count, Scale scale) const {
    return ListedField{list_, count, scale}.winner();
  }
  TD_SHARED Rank listed(int32_t i) const { return list_[i]; }
  TD_SHARED const Rank* listStart() const { return list_; }
  TD_SHARED static int32_t writerIndex() { return threadIndex(); }
  TD_SHARED static int32_t writerCount() { return blockSize(); }

 private:
  /// Edits are read alike for all types.
  using EditReader = Reader<float, false, kEdits ? Editing::kInline : Editing::kNone>;

  TD_SHARED Held<Consecutive> in(View view) const {
    return {view == View::kRaw ? raw_ : held_.values, held_.tokens};
  }

  TD_SHARED static float valueIn(const Values& values, int32_t token) {
    const bool own = token / kPerLane == threadIndex();
    return floatFromBits(blockMax(own ? bitsOf(values.pick(token % kPerLane)) : 0));
  }

  Values raw_;
  GroupEdits edits_;
  Rank* list_;
};

}  // namespace tokendraw::kernels::cuda
