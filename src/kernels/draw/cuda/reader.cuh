// From stored logits to processed values, in registers.
#pragma once

#include "kernels/draw/cuda/tiles.cuh"

namespace tokendraw::kernels::cuda {

static_assert(kPerLane == TokenMarks::kPerWord && kPerLane == 8,
              "a group has one word of marks and one byte of the mask");

struct GroupEdits {
  uint32_t codes = 0;
  uint32_t allowed = 0xff;
};

TD_SHARED Values addSharedBias(Values values, int vocab_size, int group) {
  const Edits& edits = rowSpace().plan.edits;
  const Floats bias = edits.shared_bias;
  const int first = group * kPerLane;
  Values amounts{};
  if (!fitsAlignedLoads(reinterpret_cast<uintptr_t>(bias.data), edits.shared_bias_size)) {
#pragma unroll 1
    for (int token = first; token < first + kPerLane; ++token) {
#pragma unroll
      for (int i = 1; i < kPerLane; ++i) amounts.at[i - 1] = amounts.at[i];
      amounts.at[kPerLane - 1] = readLogit(bias[smaller(token, vocab_size - 1)]);
    }
  } else if (bias.type == DataType::kFp32) {
    amounts = loadAligned<float>(bias.data, vocab_size, group).unpack();
  } else if (bias.type == DataType::kBf16) {
    amounts = loadAligned<Bf16>(bias.data, vocab_size, group).unpack();
  } else {
    amounts = loadAligned<Fp16>(bias.data, vocab_size, group).unpack();
  }
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    if (first + i < vocab_size) values.at[i] += amounts.at[i];
  }
  return values;
}

TD_SHARED Values applyMarks(Values values, int group, uint32_t codes) {
  const Edits& edits = rowSpace().plan.edits;
  const Penalties penalties = edits.penalties;
  uint32_t look_ups = TokenMarks::lookUpsIn(codes);
  codes &= ~(look_ups * TokenMarks::kLookUp);
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    values.at[i] = penalties.apply(values.at[i], TokenMarks::codeAt(codes, i));
  }
  while (look_ups != 0) {
    const int at = highestBit(look_ups) / 4;
    look_ups ^= 1U << 4 * at;
    const float value =
        edits.marks.lookUp(values.pick(at), group * kPerLane + at, penalties, edits.pending);
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) values.at[i] = at == i ? value : values.at[i];
  }
  return values;
}

TD_SHARED void applyMask(Values& values, uint32_t allowed) {
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    if ((allowed >> i & 1) == 0) values.at[i] = -kInfinity;
  }
}

template <bool kMayPivot>
TD_SHARED Values applyEdits(Values values, int group, GroupEdits edits) {
  if (rowSpace().plan.edits.shared_bias.data != nullptr)
    values = addSharedBias(values, rowSpace().row.vocab_size, group);
  applyMask(values, edits.allowed);
  if (edits.codes == 0) return values;
  const Pivot& pivot = rowSpace().plan.edits.pivot;
  Values edited = values;
  if (kMayPivot && pivot.found) {
#pragma unroll
    for (float& value : edited.at) value = pivot.logprob(value);
  }
  edited = applyMarks(edited, group, edits.codes);
  if (kMayPivot && pivot.found) {
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) edited.at[i] = pivot.moved(values.at[i], edited.at[i]);
  }
  return edited;
}

TD_SHARED_RARE Values callEdits(Values values, int group, GroupEdits edits) {
  return applyEdits<true>(values, group, edits);
}

/// A call spills the quick path's registers, and a copy in every look doubles the kernel.
enum class Editing { kNone, kInline, kByCall };

/// Reads one view of a row. Each kernel has one kind: a type, an alignment, and edits or none.
/// It takes several groups at a time, and branches around whole stages rather than around groups,
/// so that the groups' instructions interleave.
template <class LogitType, bool kAligned, Editing kEditing>
class Reader {
 public:
  using Logit = LogitType;
  static constexpr bool kEdits = kEditing != Editing::kNone;
  using Compact = Reader<Logit, kAligned, kEdits ? Editing::kByCall : Editing::kNone>;
  static constexpr bool kStraddles = !kAligned && !Packed<Logit>::kWide;
  using Stored = std::conditional_t<kStraddles, Straddling<Logit>, Packed<Logit>>;
  /// This many tiles fill 16 registers.
  static constexpr int kBatch = 16 / Packed<Logit>::kWords;

  template <int kCount>
  struct Loaded {
    Several<Stored, kCount> logits;
    Several<GroupEdits, kCount> edits;
  };

  TD_SHARED explicit Reader(const RowShape& row) : row_(row) {}

  TD_SHARED Reader(const RowShape& row, View view) : row_(row) {
    if (!kEdits || view == View::kRaw) return;
    const Edits& edits = rowSpace().plan.edits;
    codes_ = edits.marks.codes;
    mask_ = reinterpret_cast<const uint8_t*>(edits.mask);
    biased_ = edits.shared_bias.data != nullptr;
    marks_raise_ = !edits.marks_only_lower;
    pending_ = edits.pending.size > 0;
  }

  TD_SHARED const RowShape& row() const { return row_; }
  TD_SHARED bool marksRaise() const { return marks_raise_; }

  template <int kCount>
  TD_SHARED Several<Stored, kCount> loadLogits(const Several<int, kCount>& groups) const {
    Several<Stored, kCount> loaded;
#pragma unroll
    for (int n = 0; n < kCount; ++n) {
      if constexpr (kAligned) {
        loaded.at[n] = loadAligned<Logit>(row_.logits, row_.vocab_size, groups.at[n]);
      } else if constexpr (kStraddles) {
        loaded.at[n] = Stored(row_.logits, row_.vocab_size, groups.at[n]);
      } else {
        loaded.at[n] = loadSingly(row_.logits, row_.vocab_size, groups.at[n]);
      }
    }
    return loaded;
  }

  template <int kCount>
  TD_SHARED Several<GroupEdits, kCount> loadEdits(const Several<int, kCount>& groups) const {
    Several<GroupEdits, kCount> edits;
#pragma unroll
    for (int n = 0; n < kCount; ++n) {
      const uint32_t group = groups.at[n];
      const bool inside = group * kPerLane < static_cast<uint32_t>(row_.vocab_size);
      if (inside && codes_ != nullptr) edits.at[n].codes = loadCached(codes_ + group);
      if (inside && mask_ != nullptr) edits.at[n].allowed = loadCached(mask_ + group);
    }
    return edits;
  }

  template <int kCount>
  TD_SHARED Loaded<kCount> load(const Several<int, kCount>& groups) const {
    return {loadLogits(groups), loadEdits(groups)};
  }

  /// Marks the drafts that the row follows. It is apart from the loads, since it waits for them.
  template <int kCount>
  TD_SHARED void addPending(Several<GroupEdits, kCount>& edits,
                            const Several<int, kCount>& groups) const {
    if (!pending_) return;
    const Ids pending = rowSpace().plan.edits.pending;
#pragma unroll 1
    for (int i = 0; i < pending.size; ++i) {
#pragma unroll
      for (int n = 0; n < kCount; ++n) {
        edits.at[n].codes =
            TokenMarks::withPending(edits.at[n].codes, groups.at[n], {pending.data + i, 1});
      }
    }
  }

  /// Puts the logits in place, and masks the rest of a group that the row's end cuts.
  template <int kCount>
  TD_SHARED Several<Packed<Logit>, kCount> settle(const Several<Stored, kCount>& stored,
                                                  const Several<int, kCount>& groups) const {
    Several<Packed<Logit>, kCount> logits;
#pragma unroll
    for (int n = 0; n < kCount; ++n) {
      if constexpr (kStraddles) {
        logits.at[n] = stored.at[n].inPlace(row_.logits);
      } else {
        logits.at[n] = stored.at[n];
      }
    }
    const auto vocab_size = static_cast<uint32_t>(row_.vocab_size);
    if (vocab_size % kPerLane == 0) return logits;
    const auto cut = [&](int n) { return groups.at[n] == static_cast<int>(vocab_size / kPerLane); };
    if constexpr (kStraddles) {
      bool any = false;
#pragma unroll
      for (int n = 0; n < kCount; ++n) any |= cut(n);
      if (!any) return logits;
      const Packed<Logit> rest = Stored::loadRest(row_.logits, vocab_size);
#pragma unroll
      for (int n = 0; n < kCount; ++n) logits.at[n] = cut(n) ? rest : logits.at[n];
    } else {
#pragma unroll
      for (int n = 0; n < kCount; ++n) {
        if (cut(n)) logits.at[n].maskFrom(vocab_size % kPerLane);
      }
    }
    return logits;
  }

  /// So that `settle` need not wait for memory at the row's end.
  TD_SHARED void prefetchRest() const {
    if (!kStraddles || threadIndex() != kThreads - 1) return;
    asm volatile("prefetch.global.L1 [%0];" ::"l"(static_cast<const Logit*>(row_.logits) +
                                                  row_.vocab_size - 1));
  }

  /// For `mayReach`, which an aligned row's padding can only make more generous.
  template <int kCount>
  TD_SHARED Several<Packed<Logit>, kCount> settleRoughly(const Several<Stored, kCount>& stored,
                                                         const Several<int, kCount>& groups) const {
    if constexpr (kStraddles) {
      return settle(stored, groups);
    } else {
      return stored;
    }
  }

  /// All edits but the marks. A masked token stays masked under those, so they may come last.
  template <int kCount>
  TD_SHARED void biasAndMask(Several<Values, kCount>& values, const Several<int, kCount>& groups,
                             const Several<GroupEdits, kCount>& edits) const {
    if (biased_) {
#pragma unroll
      for (int n = 0; n < kCount; ++n)
        values.at[n] = addSharedBias(values.at[n], row_.vocab_size, groups.at[n]);
    }
    if (mask_ != nullptr) {
#pragma unroll
      for (int n = 0; n < kCount; ++n) applyMask(values.at[n], edits.at[n].allowed);
    }
  }

  template <int kCount>
  TD_SHARED Several<Values, kCount> valuesOf(Loaded<kCount> loaded,
                                             const Several<int, kCount>& groups) const {
    const auto logits = settle(loaded.logits, groups);
    Several<Values, kCount> values;
#pragma unroll
    for (int n = 0; n < kCount; ++n) values.at[n] = logits.at[n].unpack();
    if (codes_ == nullptr && mask_ == nullptr && !biased_) return values;
    addPending(loaded.edits, groups);
#pragma unroll
    for (int n = 0; n < kCount; ++n) {
      const GroupEdits edits = loaded.edits.at[n];
      if constexpr (kEditing == Editing::kInline) {
        values.at[n] = applyEdits<false>(values.at[n], groups.at[n], edits);
      } else if (biased_ || edits.codes != 0) {
        values.at[n] = callEdits(values.at[n], groups.at[n], edits);
      } else {
        applyMask(values.at[n], edits.allowed);
      }
    }
    return values;
  }

  TD_SHARED Values read(int group) const { return valuesOf(load<1>({group}), {group}).at[0]; }
  TD_SHARED float value(int token) const { return read(token / kPerLane).pick(token % kPerLane); }

  /// False only if no value of the group reaches `least`. It needs no edit applied.
  TD_SHARED bool mayReach(const Packed<Logit>& logits, GroupEdits edits, float least) const {
    const float maximum = logits.maximum();
    const bool raised = biased_ | (marks_raise_ & (edits.codes != 0));
    return (edits.allowed != 0) & (!(maximum < least) | (raised & (maximum > -kInfinity)));
  }

 private:
  RowShape row_;
  const uint32_t* codes_ = nullptr;
  const uint8_t* mask_ = nullptr;
  bool biased_ = false;
  bool marks_raise_ = false;
  bool pending_ = false;
};

}  // namespace tokendraw::kernels::cuda
