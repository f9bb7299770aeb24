// A step through slots: each row's parameters and history come from its slot.
#pragma once

#include "kernels/draw/output_rows.h"
#include "kernels/slots/slot.h"
#include "tokendraw/device.h"

namespace tokendraw::kernels {

struct MaskRows {
  const uint32_t* words = nullptr;
  int64_t pitch = 0;
  int32_t count = 0;
  const int32_t* of_row = nullptr;

  /// -1 for none.
  TD_SHARED int32_t indexFor(int32_t row) const {
    if (of_row != nullptr) return of_row[row];
    return words != nullptr ? row : -1;
  }
};

struct StepJob {
  static constexpr bool kEdits = true;

  LogitRows logits;
  SlotStore store;
  const int32_t* slots = nullptr;
  MaskRows masks;
  Floats shared_bias;  ///< Padded to whole tiles.
  OutputRows outputs;

  TD_SHARED static void prepare(int32_t /*row*/, RowPlan& plan) { plan = RowPlan(); }
  static constexpr bool preparedFully() { return false; }

  template <class Workers>
  TD_SHARED void open(int32_t row, RowPlan& plan) const {
    const int32_t slot = slots[row];
    const int32_t mask = masks.indexFor(row);
    bool repeated = false;
    for (int32_t other = Workers::index(); other < logits.rows; other += Workers::count()) {
      repeated |= slots[other] == slot && other != row;
    }
    repeated = Workers::any(repeated);
    if (Workers::index() != 0) return;

    plan.status = slot == -1 ? Status::kIdle : Status::kBadInput;
    if (repeated || !inRange(slot, store.slots) || mask < -1 || mask >= masks.count) return;
    const SlotView view = store[slot];
    const SlotRecord& record = view.record();
    plan.sampling = record.sampling;
    plan.clocks = {record.seed, static_cast<uint64_t>(record.history.size)};
    plan.edits = {shared_bias,
                  tileCount(logits.vocab_size) * kTileSize,
                  view.marks(),
                  record.penalties,
                  mask >= 0 ? masks.words + mask * masks.pitch : nullptr,
                  record.penalties.onlyLower() && record.biased_ids.size == 0};
    plan.bans = view.bans();
    plan.progress = view.progress();
    if (record.logprobs) {
      plan.wants = outputs.wants(row, record.top_logprobs);
      plan.wants.logprob = true;
    }
    if (record.taken == 0) return;
    plan.status = record.ending.status;
    plan.owner = slot;
  }

  template <class Workers>
  TD_SHARED void close(int32_t row, const RowPlan& plan, const Draw& draw) const {
    if (plan.owner < 0) return outputs.write<Workers>(row, draw, {plan.status}, kNotANumber);
    const SlotView view = store[plan.owner];
    Progress progress = plan.progress;
    if (draw.status == Status::kRunning) {
      progress = view.commit<Workers>(progress, draw.token, plan.wants.logprob ? draw.logprob : 0);
    } else if (plan.status == Status::kRunning) {
      progress.ending = {draw.status};
      if (Workers::index() == 0) view.stored().ending = progress.ending;
    }
    const float sum = plan.wants.logprob ? static_cast<float>(progress.cum_logprob) : kNotANumber;
    outputs.write<Workers>(row, draw, progress.ending, sum);
  }
};

void launch(const StepJob& job, Stream stream);

}  // namespace tokendraw::kernels
