// A step through a TensorMap: the history and progress lie in the host's own tensors.
#pragma once

#include <new>

#include "kernels/beams/advance.h"
#include "tokendraw/device.h"

namespace tokendraw::kernels {

struct TopPDecay {
  float initial = 1;
  float factor = 1;
  float least = 0;
  int32_t reset_id = -1;

  constexpr bool any() const { return factor != 1 || least > initial; }

  TD_SHARED float after(float top_p, int32_t token) const {
    return token == reset_id ? initial : larger(top_p * factor, least);
  }
};

/// What `setup` leaves for a request.
struct BatchRecord {
  uint64_t seed = 0;
  Sampling sampling;
  Penalties penalties;
  TopPDecay decay;
  BeamSettings beams;
  int32_t min_length = 0;
  Status ended_by = Status::kIdle;
  bool stray_history = false;
};

/// [rows, 2, size], or one [2, size] list for all rows if `pitch` is 0.
struct WordLists {
  const int32_t* data = nullptr;
  int64_t pitch = 0;
  int32_t size = 0;

  TD_SHARED Words operator[](int32_t row) const {
    return {data + row * pitch, data + row * pitch + size, size};
  }

  /// Whether this worker's share of a row's list has an offset or an id out of range.
  template <class Workers>
  TD_SHARED bool malformed(int32_t row, int32_t vocab_size) const {
    const Words words = (*this)[row];
    TD_FOR (int32_t i = Workers::index(); i < size; i += Workers::count()) {
      const int32_t end = words.ends[i];
      if (end == -1) continue;
      const int32_t begin = i == 0 ? 0 : words.ends[i - 1];
      if (begin < 0 || end < begin || end > size) return true;
      TD_FOR (int32_t at = begin; at < end; ++at) {
        if (!inRange(words.tokens[at], vocab_size)) return true;
      }
    }
    return false;
  }
};

/// The rows [first_row, first_row + count) of a batch at one step. Arrays span the whole batch.
struct BatchWindow {
  int32_t batch_size = 0;  ///< In rows, of which each request has `width`.
  int32_t width = 1;
  int32_t first_row = 0;
  int32_t step = 0;
  int32_t max_input_length = 0;
  int32_t vocab_size = 0;
  int32_t* output_ids = nullptr;
  const int32_t* input_lengths = nullptr;
  BatchRecord* records = nullptr;
  TokenMarks first_marks;

  TD_SHARED History history(int32_t row) const {
    const int32_t prompt = input_lengths != nullptr ? input_lengths[row] : max_input_length;
    // A negative length marks a bad input length.
    if (!inRange(prompt, max_input_length + 1)) return {.length = -1};
    const int32_t padding = max_input_length - prompt;
    return {output_ids + row, batch_size, prompt, padding, step - padding};
  }

  /// Beams keep theirs with their search, and take only the capacity from here.
  TD_SHARED TokenMarks marks(int32_t row) const {
    if (width > 1) return first_marks;
    if (!records[row].penalties.any()) return {};
    return {first_marks.codes + int64_t{row} * TokenMarks::codeWords(vocab_size),
            first_marks.entries + int64_t{row} * first_marks.capacity, first_marks.capacity};
  }
};

/// Derives each row's state afresh from `output_ids`.
struct RebuildTask {
  BatchWindow window;

  template <class Workers>
  TD_SHARED void run(int32_t index) const {
    const int32_t row = window.first_row + index;
    const History history = window.history(row);
    const TokenMarks marks = window.marks(row);
    const bool stray = Workers::any(
        marks.codes != nullptr && marks.rebuild<Workers>(window.vocab_size, history, {}, nullptr));
    if (Workers::index() != 0) return;
    BatchRecord& record = window.records[row];
    record.stray_history = stray;
    if (!record.decay.any()) return;
    float top_p = record.decay.initial;
    for (int32_t i = history.prompt_length; i < history.length; ++i) {
      top_p = record.decay.after(top_p, history[i]);
    }
    record.sampling.top_p = top_p;
  }
};

struct BatchJob {
  static constexpr bool kEdits = true;

  LogitRows logits;  ///< The window's rows alone.
  BatchWindow window;
  uint32_t* merged_masks = nullptr;

  Floats bias;
  const int32_t* end_ids = nullptr;  ///< Null if nothing needs them.
  Column<int64_t> length_limits;
  WordLists bad_words;
  WordLists stop_words;

  uint8_t* finished = nullptr;
  int32_t* sequence_lengths = nullptr;
  float* cum_log_probs = nullptr;
  float* step_log_probs = nullptr;
  Status* status = nullptr;

  // For beams.
  SlotStore columns;  ///< One for each row.
  int32_t* parent_ids = nullptr;
  int32_t max_length = 0;

  TD_SHARED static void prepare(int32_t /*row*/, RowPlan& plan) { new (&plan) RowPlan; }

  template <class Workers>
  TD_SHARED void open(int32_t index, RowPlan& plan) const {
    const bool beams = window.width > 1;
    const int32_t request =
        beams ? (window.first_row + index) / window.width : window.first_row + index;
    const int32_t row = request * window.width;
    const int32_t vocab_size = window.vocab_size;
    const bool malformed = bad_words.size + stop_words.size > 0 &&
                           Workers::any(bad_words.malformed<Workers>(request, vocab_size) ||
                                        stop_words.malformed<Workers>(request, vocab_size));
    if (Workers::index() != 0) return;

    const BatchRecord record = window.records[request];
    const History history = window.history(row);
    const bool was_finished = finished != nullptr && finished[row] != 0;
    const bool too_short = history.generated() < record.min_length;
    const bool bad_end_id = (finished != nullptr || too_short || beams) && end_ids != nullptr &&
                            !inRange(end_ids[request], vocab_size);
    plan.sampling = record.sampling;
    plan.clocks = {record.seed, static_cast<uint64_t>(history.length)};
    plan.wants.tempered = cum_log_probs != nullptr || step_log_probs != nullptr;
    plan.edits = {bias,    static_cast<int32_t>(logits.pitch), window.marks(row), record.penalties,
                  nullptr, record.penalties.onlyLower()};
    plan.bans = {history, bad_words[request], too_short ? endIdOf(request) : Ids{}, 0,
                 merged_masks + int64_t{request} * maskWords(vocab_size)};
    plan.progress.stop_criteria = stopCriteria(request, record.min_length);
    if (was_finished) {
      plan.status = record.ended_by;
    } else if (malformed || bad_end_id || history.length < 0 || record.stray_history) {
      plan.status = Status::kBadInput;
    }
    if (beams) openBeam(row, window.first_row + index - row, plan);
  }

  template <class Workers>
  TD_SHARED void close(int32_t index, const RowPlan& plan, const Draw& draw) const {
    const int32_t row = window.first_row + index;
    const bool drawn = draw.status == Status::kRunning;
    Status outcome = draw.status;
    if (drawn && finished != nullptr) {
      outcome = plan.progress.stop_criteria.after<Workers>(plan.bans.history, draw.token).status;
    }
    if (Workers::index() != 0) return;

    int32_t token = draw.token;
    if (!drawn && finished != nullptr && inRange(end_ids[row], window.vocab_size)) {
      token = end_ids[row];
    }
    BatchRecord& record = window.records[row];
    const TopPDecay decay = record.decay;
    const int32_t length = sequence_lengths != nullptr ? sequence_lengths[row] : 0;
    const float sum = cum_log_probs != nullptr ? cum_log_probs[row] : 0;
    // Whatever is written is history, exactly as a rebuild would find it.
    window.output_ids[int64_t{window.step} * window.batch_size + row] = token;
    if (decay.any()) record.sampling.top_p = decay.after(plan.sampling.top_p, token);
    record.ended_by = outcome == Status::kRunning ? Status::kIdle : outcome;
    if (finished != nullptr) finished[row] = outcome != Status::kRunning ? 1 : 0;
    if (status != nullptr) status[row] = outcome;
    if (step_log_probs != nullptr) step_log_probs[row] = drawn ? draw.tempered_logprob : 0;
    if (drawn && sequence_lengths != nullptr) sequence_lengths[row] = length + 1;
    if (drawn && cum_log_probs != nullptr) cum_log_probs[row] = sum + draw.tempered_logprob;
    if (plan.edits.marks.codes != nullptr) plan.edits.marks.note<true>(token, true);
  }

  template <class Workers>
  TD_SHARED void handOver(int32_t /*index*/, const RowPlan& plan, const Draw& draw,
                          void* scratch) const {
    const BeamReports reports = advanceBeams<Workers>(columns, plan, draw, {}, scratch);
    const int32_t end_id = end_ids[plan.owner / window.width];
    const Status outcome = reports.ending.status;
    // Rows that start later find the same either way.
    if (outcome == Status::kBadInput && plan.beam == 0 && Workers::index() == 0)
      BeamSearch(columns, plan.owner).state().progress.ending.status = outcome;
    TD_FOR (int32_t i = reports.first; i < reports.end; i += reports.step) {
      const int32_t row = plan.owner + i;
      const Beam beam = BeamSearch(columns, plan.owner).state().beams[i];
      const bool drawn = reports.advanced && beam.sum > -kInfinity;
      const int64_t at = int64_t{window.step} * window.batch_size + row;
      window.output_ids[at] = drawn ? beam.token : inRange(end_id, window.vocab_size) ? end_id : 0;
      parent_ids[at] = drawn ? beam.parent : i;
      if (finished != nullptr && outcome != Status::kRunning) finished[row] = 1;
      if (status != nullptr) status[row] = outcome;
      if (step_log_probs != nullptr) step_log_probs[row] = drawn ? beam.logprob : 0;
      if (reports.advanced && sequence_lengths != nullptr) ++sequence_lengths[row];
      if (reports.advanced && cum_log_probs != nullptr) cum_log_probs[row] = beam.sum;
    }
  }

 private:
  /// All rows of a request that cannot go on find so, and report it one by one.
  TD_SHARED void openBeam(int32_t first_row, int32_t beam, RowPlan& plan) const {
    const Status status_so_far = plan.status;
    int32_t& limit = plan.progress.stop_criteria.max_new_tokens;
    limit = smaller(limit, max_length - window.max_input_length);
    BeamSearch(columns, first_row).describe(beam, plan);
    if (plan.progress.ending.status != Status::kRunning) return;
    if (status_so_far != Status::kRunning) {
      const bool was_finished = finished != nullptr && finished[first_row + beam] != 0;
      plan.progress.ending = {was_finished ? Status::kIdle : Status::kBadInput};
      plan.status = Status::kIdle;
    }
  }

  TD_SHARED Ids endIdOf(int32_t request) const {
    return end_ids != nullptr ? Ids{end_ids + request, 1} : Ids{};
  }

  TD_SHARED StopCriteria stopCriteria(int32_t request, int32_t min_length) const {
    const int64_t max_new_tokens = length_limits[request] - window.max_input_length + 1;
    return {
        endIdOf(request), stop_words[request], min_length,
        static_cast<int32_t>(larger<int64_t>(0, smaller<int64_t>(max_new_tokens, kLargestInt)))};
  }
};

void launch(const BatchJob& job, Stream stream);
void launch(const RebuildTask& task, int32_t count, Stream stream);

}  // namespace tokendraw::kernels
