// Between a batch's beam searches and the host's own tensors. Each index is a request.
#pragma once

#include "kernels/batch/batch_job.h"
#include "kernels/beams/tasks.h"

namespace tokendraw::kernels {

/// Starts a search, or derives it afresh from the host's ids, parents and sums. Of its pool, the
/// hypotheses that had ended before the step stay.
struct RebuildSearchTask {
  BatchJob job;
  const float* output_log_probs = nullptr;

  template <class Workers>
  TD_SHARED void run(int32_t index) const {
    const BatchWindow& window = job.window;
    const int32_t first = window.first_row + index * window.width;
    BatchRecord& record = window.records[first / window.width];
    const BeamSearch search(job.columns, first);
    const int32_t generated = window.step - window.max_input_length;
    const SearchProgress progress = search.state().progress;
    const Status status = progress.ending.status;
    const int32_t steps = progress.generated + (progress.failed() ? 1 : 0);
    const bool over = (status != Status::kRunning && steps <= generated) ||
                      (job.finished != nullptr && job.finished[first] != 0);
    if (generated > 0 && over) return;
    Workers::sync();
    search.start<Workers>(record.beams, [&](int32_t beam) { return first + beam; });
    Workers::sync();
    bool stray = false;
    int32_t live = 1;
    if (generated > 0) {
      stray = Workers::any(readTree<Workers>(search, first, generated));
      if (!stray) live = readBeams<Workers>(search, first, generated);
    }
    History history = window.history(first);
    for (int32_t beam = 0; beam < live && record.penalties.any() && !stray && history.length >= 0;
         ++beam) {
      const int32_t lagging = larger(generated - 1, 0);
      history.length = history.prompt_length + lagging;
      history.lineage = search.lineage(first + search.state().beams[beam].parent, lagging);
      stray = Workers::any(search.marks(first + beam, window.first_marks.capacity)
                               .rebuild<Workers>(window.vocab_size, history, {}, nullptr));
    }
    if (Workers::index() != 0) return;
    record.stray_history = stray;
    if (generated == 0 || stray) return;
    SearchProgress rebuilt{record.beams, generated, live, 0, progress.arrivals, kInfinity};
    for (int32_t i = 0; i < progress.finished; ++i) {
      const Finished hypothesis = search.state().pool[i];
      if (hypothesis.length > generated) continue;
      search.state().pool[rebuilt.finished++] = hypothesis;
      rebuilt.worst_score = smaller(rebuilt.worst_score, hypothesis.score());
    }
    search.state().progress = rebuilt;
  }

 private:
  TD_SHARED int64_t entry(int32_t step, int32_t row) const {
    return int64_t{step} * job.window.batch_size + row;
  }

  /// Returns whether this worker met an id or a parent out of range.
  template <class Workers>
  TD_SHARED bool readTree(const BeamSearch& search, int32_t first, int32_t generated) const {
    const BatchWindow& window = job.window;
    bool stray = false;
    for (int32_t length = 0; length < generated; ++length) {
      for (int32_t row = first + Workers::index(); row < first + window.width;
           row += Workers::count()) {
        const int64_t at = entry(window.max_input_length + length, row);
        const int32_t token = window.output_ids[at];
        const bool bad =
            !inRange(token, window.vocab_size) || !inRange(job.parent_ids[at], window.width);
        stray |= bad;
        search.grow(row, bad ? row : first + job.parent_ids[at], length, token,
                    output_log_probs != nullptr ? output_log_probs[entry(length, row)]
                                                : search.nodes(row)[length].logprob,
                    true);
      }
      Workers::sync();
    }
    return stray;
  }

  /// Returns how many are live: those before the first whose sum is not finite.
  template <class Workers>
  TD_SHARED int32_t readBeams(const BeamSearch& search, int32_t first, int32_t generated) const {
    int32_t live = job.window.width;
    for (int32_t beam = Workers::index(); beam < job.window.width; beam += Workers::count()) {
      const int32_t row = first + beam;
      const BeamNode tip = search.nodes(row)[generated - 1];
      const float sum = job.cum_log_probs[row];
      search.state().beams[beam] = {
          row, row, row, static_cast<int32_t>(tip.token), beam + tip.parent, sum, tip.logprob, 0};
      if (!(fabsf(sum) < kInfinity)) live = smaller(live, beam);
    }
    return Workers::least(live);
  }
};

/// Writes each hypothesis after its prompt, best first. All arrays but `ids` may be null.
struct GatherTask {
  BatchWindow window;
  SlotStore columns;
  const int32_t* end_ids = nullptr;
  int32_t max_length = 0;
  int32_t* ids = nullptr;
  float* log_probs = nullptr;
  int32_t* lengths = nullptr;
  float* scores = nullptr;

  template <class Workers>
  TD_SHARED void run(int32_t request) const {
    const int32_t first = request * window.width;
    const BeamSearch search(columns, first);
    const Hypotheses all(search);
    const History prompt = window.history(first);
    const int32_t count = prompt.length < 0 ? 0 : all.size();
    for (int32_t place = 0; place < window.width; ++place) {
      const int64_t begin = int64_t{first + place} * max_length;
      for (int32_t i = Workers::index(); i < max_length; i += Workers::count()) {
        ids[begin + i] = place < count && i < prompt.prompt_length ? prompt[i] : end_ids[request];
        if (log_probs != nullptr) log_probs[begin + i] = 0;
      }
      if (Workers::index() == 0) summarise(first + place, 0, -kInfinity);
    }
    if (count == 0) return;
    Workers::sync();
    all.forEach<Workers>([&](int32_t place, const Finished& hypothesis) {
      const int32_t length = prompt.prompt_length + hypothesis.length;
      // Only other arguments than the search had can make it too long.
      if (length > max_length) return;
      const int64_t begin = int64_t{first + place} * max_length + prompt.prompt_length;
      all.spell(hypothesis, ids + begin, log_probs != nullptr ? log_probs + begin : nullptr);
      summarise(first + place, length, hypothesis.score());
    });
  }

 private:
  TD_SHARED void summarise(int32_t row, int32_t length, float score) const {
    if (lengths != nullptr) lengths[row] = length;
    if (scores != nullptr) scores[row] = score;
  }
};

void launch(const RebuildSearchTask& task, int32_t count, Stream stream);
void launch(const GatherTask& task, int32_t count, Stream stream);

}  // namespace tokendraw::kernels
