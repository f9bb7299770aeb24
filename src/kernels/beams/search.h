// A view of one beam search.
#pragma once

#include "kernels/slots/slot.h"

namespace tokendraw::kernels {

class BeamSearch {
 public:
  TD_SHARED BeamSearch(const SlotStore& store, int32_t first_column)
      : store_(store), first_column_(first_column) {}

  TD_SHARED SearchState& state() const {
    return *store_.part<SearchState>(first_column_, store_.layout.search);
  }
  TD_SHARED Candidate* candidates(int32_t column) const {
    return store_.part<Candidate>(column, store_.layout.candidates);
  }
  TD_SHARED BeamNode* nodes(int32_t column) const {
    return store_.part<BeamNode>(column, store_.layout.steps);
  }
  /// Of a beam of `length` tokens.
  TD_SHARED Lineage lineage(int32_t column, int32_t length) const {
    return {nodes(column) + length - 1,
            static_cast<int32_t>(store_.layout.size / sizeof(BeamNode))};
  }
  TD_SHARED TokenMarks marks(int32_t column, uint32_t capacity) const {
    return store_.marks(column, capacity);
  }
  TD_SHARED int32_t vocabSize() const { return store_.vocab_size; }

  /// Only beam 0 is live at first, with the marks of the first column.
  template <class Workers, class ColumnOf>
  TD_SHARED void start(BeamSettings settings, ColumnOf column_of) const {
    for (int32_t beam = Workers::index(); beam < settings.width; beam += Workers::count()) {
      const int32_t column = column_of(beam);
      state().beams[beam] = {column, column, first_column_, 0, beam, beam == 0 ? 0 : -kInfinity,
                             0,      0};
    }
    if (Workers::index() != 0) return;
    state().progress = {settings};
    state().rows_done = 0;
  }

  /// Puts a token after the `length` tokens of the beam in `parent_column`.
  TD_SHARED void grow(int32_t column, int32_t parent_column, int32_t length, int32_t token,
                      float logprob, bool with_jump) const {
    nodes(column)[length] =
        lineage(parent_column, length)
            .child(token, logprob, parent_column - column, with_jump ? length : 0);
  }

  /// Turns the plan of a plain row with the same prompt and settings into that of one beam.
  TD_SHARED void describe(int32_t index, RowPlan& plan) const {
    const SearchProgress progress = state().progress;
    const Beam beam = state().beams[index];
    const StopCriteria& criteria = plan.progress.stop_criteria;
    History& history = plan.bans.history;
    history.length = history.prompt_length + progress.generated;
    history.lineage = lineage(beam.column, progress.generated);
    plan.bans.end_ids = progress.generated < criteria.min_new_tokens ? criteria.end_ids : Ids{};
    plan.bans.merged_mask = store_.mask(beam.column, 0);
    if (plan.edits.penalties.any()) {
      plan.edits.marks = marks(beam.read_marks, plan.edits.marks.capacity);
      plan.pending[0] = beam.token;
      plan.edits.pending = {plan.pending, smaller(progress.generated, 1)};
      plan.edits.pivot.wanted = plan.edits.penalties.repetition != 1;
    }
    plan.sampling = Sampling();
    plan.sampling.top_k = static_cast<int32_t>(
        progress.settings.offered(criteria.end_ids.size, criteria.stop_words.count));
    plan.wants = {.logprob = true};
    plan.handover = Handover::kList;
    plan.owner = first_column_;
    plan.beam = index;
    plan.progress.ending = progress.ending;
    const bool runs = progress.ending.status == Status::kRunning;
    plan.status = runs && index < progress.live ? Status::kRunning : Status::kIdle;
  }

 private:
  const SlotStore& store_;
  int32_t first_column_;
};

}  // namespace tokendraw::kernels
