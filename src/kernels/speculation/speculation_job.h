// The rows of a draft or a verification. They commit nothing: each is drawn as if the drafts that
// lead to it had been committed, and leaves its result with its slot.
#pragma once

#include "kernels/speculation/draft_set.h"

namespace tokendraw::kernels {

/// Settings that replace a request's own.
struct SamplingOverrides {
  Sampling values;
  bool temperature = false;
  bool top_k = false;
  bool top_p = false;
  bool min_p = false;

  TD_SHARED void applyTo(Sampling& sampling) const {
    if (temperature) sampling.temperature = values.temperature, sampling.factor = values.factor;
    if (top_k) sampling.top_k = values.top_k;
    if (top_p) sampling.top_p = values.top_p;
    if (min_p) sampling.log_min_p = values.log_min_p;
  }
};

struct SpeculationJob {
  static constexpr bool kEdits = true;

  enum class Mode {
    kDraft,        ///< A row per request, drawn into its draft `draft_index`.
    kWeighDrafts,  ///< A row per draft, whose distribution is kept for `kReject`.
    kMatch,        ///< A row per node, drawn as a plain step would.
    kReject,       ///< A row per node, which judges the draft after it.
  };

  LogitRows logits;
  Speculation call;
  Mode mode = Mode::kMatch;
  int32_t draft_index = 0;
  bool unedited = false;
  SamplingOverrides overrides;
  LogitRows draft_logits;

  TD_SHARED static void prepare(int32_t row, RowPlan& plan) { StepJob::prepare(row, plan); }

  template <class Workers>
  TD_SHARED void open(int32_t row, RowPlan& plan) const {
    const int32_t request = requestOf(row);
    const int32_t node = nodeOf(row);
    const bool faulty = call.faulty<Workers>(request);
    if (Workers::index() != 0) return;
    plan.status = Status::kIdle;
    const int32_t drafts = faulty ? -1 : call.drafts.count(request);
    if (node > drafts - (mode == Mode::kWeighDrafts ? 1 : 0)) return;
    int32_t* pending_end = plan.pending + kMaxDrafts;
    const int32_t depth = call.drafts.pathTo(request, node, logits.vocab_size, pending_end);
    if (depth < 0) return;

    const int32_t slot = call.step.slots[request];
    const int32_t mask = mode == Mode::kWeighDrafts ? -1 : call.step.masks.indexFor(row);
    const SlotView view = call.step.store[slot];
    call.step.describe(view, slot, row, mask, node, {pending_end - depth, depth}, plan);
    overrides.applyTo(plan.sampling);
    if (unedited) {
      plan.edits = Edits();
      plan.bans = Bans();
    }
    if (mode == Mode::kDraft || mode == Mode::kWeighDrafts) plan.wants = Wants();
    if (mode == Mode::kWeighDrafts) {
      plan.given_token = 0;
      plan.wants.kept = true;
    }
    if (mode != Mode::kReject || node == drafts) return;
    // Without a draft that could have been drawn, the row is a plain one.
    const int32_t drafted = call.drafts.token(request, node);
    const Distribution proposed = view.node(node).proposed;
    if (!inRange(drafted, logits.vocab_size) || proposed.mass == 0) return;
    plan.given_token = drafted;
    plan.wants.kept = true;
    plan.clocks.purpose = Clocks::kCorrection;
    plan.proposal = {draft_logits.row(request * call.drafts.width + node), proposed};
  }

  template <class Workers>
  TD_SHARED void close(int32_t row, const RowPlan& plan, const Draw& draw) const {
    if (Workers::index() != 0) return;
    if (mode == Mode::kDraft) {
      call.drafts.token(row, draft_index) = draw.status == Status::kRunning ? draw.token : -1;
      return;
    }
    if (plan.owner < 0) return;
    NodeScratch& scratch = call.step.store[plan.owner].node(nodeOf(row));
    if (mode == Mode::kWeighDrafts) {
      scratch.proposed = draw.drawn_from;
    } else {
      scratch.draw = draw;
    }
  }

  /// Its rows have no handover of their own.
  template <class Workers>
  TD_SHARED static void handOver(int32_t, const RowPlan&, const Draw&, void*) {}

 private:
  TD_SHARED int32_t rowsPerRequest() const {
    return mode == Mode::kWeighDrafts ? call.drafts.width : call.rows_per_request;
  }
  TD_SHARED int32_t requestOf(int32_t row) const { return row / rowsPerRequest(); }
  TD_SHARED int32_t nodeOf(int32_t row) const { return draft_index + row % rowsPerRequest(); }
};

void launch(const SpeculationJob& job, Stream stream);

}  // namespace tokendraw::kernels
