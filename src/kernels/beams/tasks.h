// Beam search's work beside the step.
#pragma once

#include "kernels/beams/search.h"
#include "tokendraw/device.h"

namespace tokendraw::kernels {

/// For a request that was just uploaded, with its beams' columns among its lists.
struct StartSearchTask {
  SlotStore store;
  int32_t slot = 0;
  Extent columns;
  BeamSettings settings;

  template <class Workers>
  TD_SHARED void run(int32_t /*index*/) const {
    const Ids ids = store[slot].ids(columns);
    BeamSearch(store, slot).start<Workers>(settings, [&](int32_t beam) { return ids.data[beam]; });
  }
};

/// A search's hypotheses: its pool, and while it has not ended its live beams.
class Hypotheses {
 public:
  TD_SHARED explicit Hypotheses(const BeamSearch& search)
      : search_(search), state_(search.state()), progress_(state_.progress) {}

  TD_SHARED int32_t size() const { return smaller(entrants(), progress_.settings.width); }

  /// Calls `visit(place, hypothesis)` for this worker's share. The best has place 0.
  template <class Workers, class Visit>
  TD_SHARED void forEach(Visit visit) const {
    for (int32_t i = Workers::index(); i < entrants(); i += Workers::count()) {
      const Finished own = entrant(i);
      int32_t place = 0;
      for (int32_t other = 0; other < entrants(); ++other)
        place += entrant(other).standing > own.standing ? 1 : 0;
      if (place < size()) visit(place, own);
    }
  }

  /// `logprobs` may be null.
  TD_SHARED void spell(const Finished& hypothesis, int32_t* tokens, float* logprobs) const {
    int32_t at = hypothesis.length - 1;
    tokens[at] = hypothesis.token;
    if (logprobs != nullptr) logprobs[at] = hypothesis.logprob;
    for (Lineage past = search_.lineage(hypothesis.column, at); at-- > 0; past = past.up()) {
      tokens[at] = static_cast<int32_t>(past.tip->token);
      if (logprobs != nullptr) logprobs[at] = past.tip->logprob;
    }
  }

 private:
  TD_SHARED int32_t entrants() const {
    const bool open = progress_.ending.status == Status::kRunning || progress_.failed();
    return progress_.finished + (open && progress_.generated > 0 ? progress_.live : 0);
  }

  TD_SHARED Finished entrant(int32_t i) const {
    if (i < progress_.finished) return state_.pool[i];
    const Beam& beam = state_.beams[i - progress_.finished];
    return {
        standingOf(progress_.settings.score(beam.sum, progress_.generated), progress_.arrivals + i),
        state_.beams[beam.parent].column,
        progress_.generated,
        beam.token,
        beam.logprob,
        beam.sum,
        {}};
  }

  const BeamSearch& search_;
  const SearchState& state_;
  SearchProgress progress_;
};

/// Writes a search's hypotheses, best first. Places beyond them are left alone.
struct SpellTask {
  SlotStore store;
  int32_t slot = 0;
  Finished* hypotheses = nullptr;
  int32_t pitch = 0;
  int32_t* tokens = nullptr;
  float* logprobs = nullptr;

  template <class Workers>
  TD_SHARED void run(int32_t /*index*/) const {
    const BeamSearch search(store, slot);
    const Hypotheses all(search);
    all.forEach<Workers>([&](int32_t place, const Finished& hypothesis) {
      hypotheses[place] = hypothesis;
      all.spell(hypothesis, tokens + int64_t{place} * pitch, logprobs + int64_t{place} * pitch);
    });
  }
};

/// `updateCacheIndirection`, a row at a time.
struct IndirectionTask {
  int32_t rows = 0;
  int32_t length = 0;
  const int32_t* source = nullptr;
  int32_t* target = nullptr;
  const int32_t* parents = nullptr;
  Column<int64_t> positions;
  /// Equal neighbours are one search's rows. Without them, each has `width`.
  const int32_t* slots = nullptr;
  int32_t width = 1;
  uint32_t* error = nullptr;

  TD_SHARED bool pads(int32_t row) const { return slots != nullptr && slots[row] == -1; }

  TD_SHARED int32_t beamOf(int32_t row) const {
    if (slots == nullptr) return row % width;
    int32_t beam = 0;
    while (beam < smaller(row, kMaxBeamWidth) && slots[row - beam - 1] == slots[row]) ++beam;
    return beam;
  }

  TD_SHARED bool valid(int32_t row) const {
    const int32_t first = row - beamOf(row);
    const int32_t parent = parents[row];
    return positions[row] >= 0 && positions[row] < length && inRange(parent, rows - first) &&
           (slots != nullptr ? slots[first + parent] == slots[row] : parent < width);
  }

  template <class Workers>
  TD_SHARED void run(int32_t row) const {
    if (pads(row)) return;
    if (!valid(row)) {
      if (error != nullptr && Workers::index() == 0) setBits(error, 1);
      return;
    }
    const int32_t beam = beamOf(row);
    const int64_t position = positions[row];
    const int32_t* __restrict__ from = source + int64_t{row - beam + parents[row]} * length;
    int32_t* __restrict__ to = target + int64_t{row} * length;
    for (int32_t i = Workers::index(); i < length; i += Workers::count())
      to[i] = i == position ? beam : from[i];
  }
};

void launch(const StartSearchTask& task, int32_t count, Stream stream);
void launch(const SpellTask& task, int32_t count, Stream stream);
void launch(const IndirectionTask& task, int32_t count, Stream stream);

}  // namespace tokendraw::kernels
