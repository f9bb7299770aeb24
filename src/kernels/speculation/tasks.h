// Speculation's work beside the draws.
#pragma once

#include "kernels/speculation/draft_set.h"

namespace tokendraw::kernels {

/// Follows a request's drafts as far as they stand, and commits the token of each node on the way.
struct AcceptTask {
  Speculation call;
  bool by_rejection = false;
  int32_t* counts = nullptr;
  Status* status = nullptr;
  int32_t* path = nullptr;

  template <class Workers>
  TD_SHARED void run(int32_t request) const {
    const int32_t slot = call.step.slots[request];
    const int32_t first_row = request * call.rows_per_request;
    Outcome outcome{0, 0, slot == -1 ? Status::kIdle : Status::kBadInput};
    if (!call.faulty<Workers>(request)) {
      const SlotView view = call.step.store[slot];
      if (view.record().rows == 1) outcome = walk<Workers>(request, view);
    }
    for (int32_t i = outcome.rows; i < call.rows_per_request; ++i) {
      call.step.outputs.write<Workers>(first_row + i, Draw(),
                                       {i == 0 ? outcome.status : Status::kIdle}, kNotANumber);
    }
    if (Workers::index() != 0) return;
    for (int32_t i = outcome.committed; path != nullptr && i < call.rows_per_request; ++i)
      path[first_row + i] = -1;
    counts[request] = outcome.committed;
    if (status != nullptr) status[request] = outcome.status;
  }

 private:
  struct Outcome {
    int32_t committed;
    int32_t rows;  ///< How many rows of the outputs are written.
    Status status;
  };

  template <class Workers>
  TD_SHARED Outcome walk(int32_t request, const SlotView& view) const {
    const int32_t first_row = request * call.rows_per_request;
    const bool logprobs = view.record().logprobs;
    Progress progress = view.progress();
    Outcome outcome{};
    for (int32_t node = 0; node >= 0; ++outcome.rows) {
      Draw draw;
      draw.status = progress.ending.status;
      if (draw.status == Status::kRunning) draw = view.node(node).draw;
      if (!logprobs) {
        // Rejection sampling finds these for its own ends.
        draw.sampled_logprob = kNotANumber;
        draw.kept_size = 0;
      }
      const int32_t row = first_row + outcome.rows;
      Workers::sync();
      call.step.outputs.moveTop<Workers>(first_row + node, row, draw.top_count);
      progress = call.step.conclude<Workers>(view, progress, draw, logprobs, row);
      if (draw.status == Status::kRunning) {
        if (path != nullptr && Workers::index() == 0) path[row] = node;
        ++outcome.committed;
      }
      node = progress.ending.status == Status::kRunning ? nodeAfter(request, node, draw) : -1;
    }
    outcome.status = progress.ending.status;
    return outcome;
  }

  /// -1 if no draft after `node` stands.
  TD_SHARED int32_t nodeAfter(int32_t request, int32_t node, const Draw& draw) const {
    if (by_rejection) return draw.accepted ? node + 1 : -1;
    const DraftSet& drafts = call.drafts;
    for (int32_t draft = node; draft < drafts.count(request); ++draft) {
      if (drafts.nodeBefore(request, draft) == node && drafts.token(request, draft) == draw.token)
        return draft + 1;
    }
    return -1;
  }
};

/// Drafts what followed the latest earlier occurrence of the history's longest ending.
struct LookupTask {
  static constexpr int32_t kMaxNgram = 64;

  Speculation call;
  int32_t* counts = nullptr;
  int32_t min_ngram = 1;
  int32_t max_ngram = 1;

  template <class Workers>
  TD_SHARED void run(int32_t request) const {
    History history;
    if (!call.faulty<Workers>(request)) {
      const SlotView view = call.step.store[call.step.slots[request]];
      if (view.record().rows == 1 && view.record().ending.status == Status::kRunning)
        history = view.history();
    }
    // A match's length above its end makes one number, whose maximum is the best match.
    constexpr int32_t kEndBits = 24;
    int32_t best = 0;
    for (int32_t end = 1 + Workers::index(); end < history.length; end += Workers::count()) {
      const int32_t most = smaller(max_ngram, end);
      int32_t size = 0;
      while (size < most && history[end - 1 - size] == history[history.length - 1 - size]) ++size;
      if (size >= min_ngram) best = larger(best, size << kEndBits | end);
    }
    const int32_t from = -Workers::least(-best) % (1 << kEndBits);
    for (int32_t i = Workers::index(); i < call.drafts.width; i += Workers::count()) {
      // A match near the end repeats, as the text would if it went on that way.
      call.drafts.token(request, i) = from > 0 ? history[from + i % (history.length - from)] : -1;
    }
    if (counts != nullptr && Workers::index() == 0)
      counts[request] = from > 0 ? call.drafts.width : 0;
  }
};

/// `acceptTokens`, for all rows at once.
struct AcceptTokensTask {
  int32_t rows = 0;
  int32_t beam_width = 1;
  int32_t max_drafts = 0;
  int32_t max_length = 0;
  const int32_t* drafts = nullptr;
  const int32_t* targets = nullptr;
  const int32_t* context_lengths = nullptr;
  const int32_t* num_drafts = nullptr;
  const uint8_t* finished_steps = nullptr;
  int32_t* sequence_lengths = nullptr;
  uint8_t* finished = nullptr;
  int32_t* finished_sum = nullptr;
  int32_t* bad_rows = nullptr;

  /// How many of a row's drafts are compared, or -1 if a length or its count is out of range.
  TD_SHARED int32_t compared(int32_t row) const {
    const int32_t context = context_lengths[row];
    const int32_t length = sequence_lengths[row];
    const int32_t count = num_drafts[row / beam_width];
    if (context < 0 || length < context || !inRange(count, max_drafts + 1)) return -1;
    const int32_t size = smaller(length - context, count);
    return size <= max_length - context ? size : -1;
  }

  template <class Workers>
  TD_SHARED void run(int32_t /*index*/) const {
    int32_t ended = 0;
    int32_t bad = 0;
    for (int32_t row = Workers::index(); row < rows; row += Workers::count()) {
      const int32_t size = compared(row);
      if (size < 0) {
        ++bad;
        continue;
      }
      const int32_t context = context_lengths[row];
      const int32_t* drafted = drafts + int64_t{row} * max_drafts;
      const int32_t* target = targets + int64_t{row} * max_length + context;
      int32_t matched = 0;
      while (matched < size && drafted[matched] == target[matched]) ++matched;
      if (matched < size) sequence_lengths[row] = context + matched + 1;
      const uint8_t flag = finished_steps[int64_t{matched} * rows + row];
      finished[row] = flag;
      ended += flag != 0 ? 1 : 0;
    }
    ended = Workers::sum(ended);
    bad = Workers::sum(bad);
    if (Workers::index() != 0) return;
    *finished_sum = ended;
    if (bad_rows != nullptr) *bad_rows = bad;
  }
};

void launch(const AcceptTask& task, int32_t count, Stream stream);
void launch(const LookupTask& task, int32_t count, Stream stream);
void launch(const AcceptTokensTask& task, int32_t count, Stream stream);

}  // namespace tokendraw::kernels
