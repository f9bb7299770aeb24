// A step through slots: each row's parameters and history come from its slot.
#pragma once

#include <new>

#include "kernels/beams/advance.h"
#include "kernels/draw/output_rows.h"
#include "tokendraw/device.h"

namespace tokendraw::kernels {

struct MaskRows {
  const uint32_t* words = nullptr;
  int64_t pitch = 0;
  int32_t count = 0;
  const int32_t* of_row = nullptr;

  TD_SHARED bool valid(int32_t index) const { return index >= -1 && index < count; }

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

  TD_SHARED static void prepare(int32_t /*row*/, RowPlan& plan) { new (&plan) RowPlan; }

  template <class Workers>
  TD_SHARED void open(int32_t row, RowPlan& plan) const {
    const int32_t slot = slots[row];
    const int32_t mask = masks.indexFor(row);
    const Run run =
        Workers::any(misplaced<Workers>(row, logits.rows)) ? runOf<Workers>(slot) : Run{row, 1};
    if (Workers::index() != 0) return;
    plan.status = slot == -1 ? Status::kIdle : Status::kBadInput;
    if (run.size == 0 || !masks.valid(mask)) return;
    describe(store[slot], slot, row, mask, 0, {}, plan, run.size);
    if (run.size > 1 && plan.owner >= 0) BeamSearch(store, slot).describe(row - run.first, plan);
  }

  template <class Workers>
  TD_SHARED void close(int32_t row, const RowPlan& plan, const Draw& draw) const {
    if (plan.owner < 0) return outputs.write<Workers>(row, draw, {plan.status}, kNotANumber);
    conclude<Workers>(store[plan.owner], plan.progress, draw, plan.wants.logprob, row);
  }

  template <class Workers>
  TD_SHARED void handOver(int32_t row, const RowPlan& plan, const Draw& draw, void* scratch) const {
    const Floats raw = outputs.logprobs != nullptr ? logits.row(row) : Floats();
    const BeamReports reports = advanceBeams<Workers>(store, plan, draw, raw, scratch);
    TD_FOR (int32_t i = reports.first; i < reports.end; i += reports.step) {
      const Beam beam = BeamSearch(store, plan.owner).state().beams[i];
      Draw drawn;
      if (reports.advanced)
        drawn = {.token = beam.token, .logprob = beam.raw_logprob, .sampled_logprob = beam.logprob};
      outputs.write<OneWorker>(row - plan.beam + i, drawn, reports.ending, beam.sum,
                               reports.advanced ? beam.parent : i);
    }
  }

  /// Whether one of `count` entries of `slots` is no slot, or is repeated in this worker's share.
  template <class Workers>
  TD_SHARED bool misplaced(int32_t entry, int32_t count) const {
    const int32_t slot = slots[entry];
    bool bad = !inRange(slot, store.slots);
    // Several loads go out before the first is needed.
    constexpr int32_t kAtOnce = 4;
    TD_FOR (int32_t first = Workers::index(); first < count; first += kAtOnce * Workers::count()) {
      for (int32_t n = 0; n < kAtOnce; ++n) {
        const int32_t other = smaller(first + n * Workers::count(), count - 1);
        bad |= slots[other] == slot && other != entry;
      }
    }
    return bad;
  }

  /// Plans a row of a slot that follows the `pending` drafts. A slot that is free, or does not
  /// fill `rows` rows of a step, leaves the status alone.
  TD_SHARED void describe(const SlotView& view, int32_t slot, int32_t row, int32_t mask,
                          int32_t node, Ids pending, RowPlan& plan, int32_t rows = 1) const {
    const SlotRecord& record = view.record();
    plan.sampling = record.sampling;
    plan.clocks = {record.seed, static_cast<uint64_t>(record.history.size + pending.size)};
    plan.edits = {shared_bias,
                  tileCount(store.vocab_size) * kTileSize,
                  view.marks(),
                  record.penalties,
                  mask >= 0 ? masks.words + mask * masks.pitch : nullptr,
                  record.penalties.onlyLower() && record.biased_ids.size == 0,
                  record.penalties.any() ? pending : Ids{}};
    plan.bans = view.bans(node, pending);
    plan.progress = view.progress();
    if (record.logprobs) {
      plan.wants = outputs.wants(row, record.top_logprobs);
      plan.wants.logprob = true;
    }
    if (record.rows != rows) return;
    plan.status = record.ending.status;
    plan.owner = slot;
  }

  /// Commits a draw's token or its failure, reports it in `row`, and returns the progress then.
  template <class Workers>
  TD_SHARED Progress conclude(const SlotView& view, Progress progress, const Draw& draw,
                              bool logprobs, int32_t row) const {
    if (draw.status == Status::kRunning) {
      progress = view.commit<Workers>(progress, draw.token, logprobs ? draw.logprob : 0);
    } else if (progress.ending.status == Status::kRunning) {
      progress.ending = {draw.status};
      if (Workers::index() == 0 && draw.status != Status::kBadInput)
        view.stored().ending = progress.ending;
    }
    const float sum = logprobs ? static_cast<float>(progress.cum_logprob) : kNotANumber;
    outputs.write<Workers>(row, draw, progress.ending, sum);
    return progress;
  }

 private:
  struct Run {
    int32_t first;
    int32_t size;
  };

  /// The rows of a slot. There are none unless they are consecutive and their masks are valid.
  template <class Workers>
  TD_SHARED Run runOf(int32_t slot) const {
    if (!inRange(slot, store.slots)) return {};
    constexpr int32_t kBadMask = 2;
    int32_t first = kLargestInt;
    int32_t size = 0;
    int32_t starts = 0;
    TD_FOR (int32_t row = Workers::index(); row < logits.rows; row += Workers::count()) {
      if (slots[row] != slot) continue;
      ++size;
      first = smaller(first, row);
      if (row == 0 || slots[row - 1] != slot) ++starts;
      if (!masks.valid(masks.indexFor(row))) starts += kBadMask;
    }
    if (Workers::sum(starts) != 1) return {};
    return {Workers::least(first), Workers::sum(size)};
  }
};

void launch(const StepJob& job, Stream stream);

}  // namespace tokendraw::kernels
