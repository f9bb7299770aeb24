// The loops that decide.h asks for, over a row that fits a block's registers: a tile to a warp.
#pragma once

#include "kernels/draw/cuda/held_row.cuh"
#include "kernels/draw/cuda/reader.cuh"

namespace tokendraw::kernels::cuda {

/// A thread's group of logits, of any type and at any address. Nothing waits for them before
/// `values`.
class LooseGroup {
 public:
  TD_SHARED void load(Floats row, int vocab_size) {
    const int first = threadIndex() * kPerLane;
    const auto load_as = [&](const auto* logits) {
#pragma unroll
      for (int i = 0; i < kPerLane; ++i) {
        bits_[i] = maskedBits(row.type);
        if (i < vocab_size - first) bits_[i] = loadCached(logits + first + i);
      }
    };
    if (row.type == DataType::kFp32) return load_as(static_cast<const uint32_t*>(row.data));
    load_as(static_cast<const uint16_t*>(row.data));
  }

  TD_SHARED Values values(DataType type) const {
    const auto each = [&](auto value_of) {
      Values made;
#pragma unroll
      for (int i = 0; i < kPerLane; ++i) made.at[i] = value_of(bits_[i]);
      return made;
    };
    if (type == DataType::kFp32)
      return each([](uint32_t bits) { return readLogit(floatFromBits(bits)); });
    if (type == DataType::kBf16) return each([](uint16_t bits) { return widen(Bf16{bits}); });
    return each([](uint16_t bits) { return widen(Fp16{bits}); });
  }

 private:
  uint32_t bits_[kPerLane];
};

template <bool kHasEdits>
class ShortRow : public HeldRow<Consecutive> {
 public:
  static constexpr bool kEdits = kHasEdits;

  /// `list` has room for `kMaxListedBest` tokens.
  TD_SHARED ShortRow(const LooseGroup& logits, DataType type, Needs needs, Rank* list)
      : list_(list) {
    held_.tokens = {threadIndex() * kPerLane};
    const bool edited = kEdits && needs.any(Needs::kEdits);
    const EditReader reader(rowSpace().row, edited ? View::kProcessed : View::kRaw);
    const Several<int, 1> group{threadIndex()};
    auto edits = reader.loadEdits(group);
    if (needs.any(Needs::kList | Needs::kTileClocks)) {
      const Clocks clocks = plan().clocks;
      setClocks(clocksOfGroup(clocks, clocks.roughTile(warpIndex()), held_.tokens.first));
    }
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
    const Held<Consecutive> held = in(view);
    return held.sortInto(list_, held.cutByCount(kUnmasked, top, count));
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
