// What a decoder keeps of a request, in the back end's memory.
#pragma once

#include <cstddef>

#include "kernels/beams/state.h"
#include "kernels/draw/plan.h"

namespace tokendraw::kernels {

/// A run of the int32 values that follow a slot's record.
struct Extent {
  int32_t offset = 0;
  int32_t size = 0;
};

struct WordExtents {
  Extent tokens;
  Extent ends;
};

/// The record, its lists and the history lie end to end, so one copy uploads a request.
struct alignas(16) SlotRecord {
  /// How many rows of a step it fills: 1, or a search's width. 0 if the slot is free.
  int32_t rows = 0;
  Ending ending;
  int32_t prompt_length = 0;
  Extent history;
  uint64_t seed = 0;
  double cum_logprob = 0;

  Sampling sampling;
  Penalties penalties;
  uint32_t mark_capacity = 0;  ///< 0 without biases and penalties.
  Extent biased_ids;
  Extent bias_bits;
  int32_t ngram_size = 0;
  WordExtents bad_words;
  WordExtents stop_words;
  Extent end_ids;
  int32_t min_new_tokens = 0;
  int32_t max_new_tokens = 0;
  bool logprobs = false;
  int32_t top_logprobs = 0;
};

/// What a slot keeps, during a call, for one of its rows. A mask follows it.
struct alignas(16) NodeScratch {
  Draw draw;
  Distribution proposed;
};

/// Where each part of a slot lies, in bytes from its start.
struct SlotLayout {
  /// For each generated token: the running sum, for rolling back, or else a `BeamNode`.
  int64_t steps = 0;
  int64_t codes = 0;
  int64_t entries = 0;
  int64_t nodes = 0;  ///< From here on, a sequence has only scratch.
  int64_t node_size = 0;
  // A beam has these in place of all nodes but the first.
  int64_t search = 0;
  int64_t candidates = 0;
  int64_t size = 0;

  /// `max_candidates` is 0 for slots that hold no beams.
  static constexpr SlotLayout of(int32_t vocab_size, int32_t max_length, int64_t list_values,
                                 int32_t max_biases, int32_t max_drafts, int32_t max_candidates) {
    constexpr int64_t kAlignment = 128;
    SlotLayout layout;
    const auto take = [&](int64_t count, int64_t element_size) {
      const int64_t start = layout.size;
      layout.size += (count * element_size + kAlignment - 1) / kAlignment * kAlignment;
      return start;
    };
    take(int64_t{sizeof(SlotRecord) / sizeof(int32_t)} + list_values + max_length, sizeof(int32_t));
    layout.steps = take(max_length, max_candidates > 0 ? sizeof(BeamNode) : sizeof(double));
    layout.codes = take(TokenMarks::codeWords(vocab_size), sizeof(uint32_t));
    layout.entries =
        take(TokenMarks::capacityFor(max_biases, max_length), sizeof(TokenMarks::Entry));
    layout.nodes = take(1, sizeof(NodeScratch));
    take(maskWords(vocab_size), sizeof(uint32_t));
    layout.node_size = layout.size - layout.nodes;
    layout.search = take(max_candidates > 0 ? 1 : 0, sizeof(SearchState));
    layout.candidates = take(max_candidates > 0 ? max_candidates + 1 : 0, sizeof(Candidate));
    layout.size = larger(layout.size, layout.search + max_drafts * layout.node_size);
    return layout;
  }
};

class SlotView;

struct SlotStore {
  std::byte* memory = nullptr;
  SlotLayout layout;
  int32_t slots = 0;
  int32_t vocab_size = 0;

  TD_SHARED SlotView operator[](int32_t slot) const;

  template <class T>
  TD_SHARED T* part(int32_t slot, int64_t offset) const {
    return reinterpret_cast<T*>(memory + slot * layout.size + offset);
  }

  /// Without codes if `capacity` is 0.
  TD_SHARED TokenMarks marks(int32_t slot, uint32_t capacity) const {
    return {capacity > 0 ? part<uint32_t>(slot, layout.codes) : nullptr,
            part<TokenMarks::Entry>(slot, layout.entries), capacity};
  }

  TD_SHARED NodeScratch& node(int32_t slot, int32_t index) const {
    return *part<NodeScratch>(slot, layout.nodes + index * layout.node_size);
  }

  TD_SHARED uint32_t* mask(int32_t slot, int32_t node_index) const {
    return reinterpret_cast<uint32_t*>(&node(slot, node_index) + 1);
  }
};

/// A slot, with its record as it was when the view was made.
class SlotView {
 public:
  TD_SHARED SlotView(const SlotStore& store, int32_t slot)
      : store_(store), slot_(slot), record_(stored()) {}

  TD_SHARED const SlotRecord& record() const { return record_; }
  TD_SHARED SlotRecord& stored() const { return *part<SlotRecord>(0); }
  TD_SHARED double* sums() const { return part<double>(store_.layout.steps); }

  TD_SHARED Ids ids(Extent extent) const { return {values(extent), extent.size}; }

  TD_SHARED History history() const {
    return {values(record_.history), 1, record_.prompt_length, 0, record_.history.size};
  }

  TD_SHARED TokenMarks marks() const { return store_.marks(slot_, record_.mark_capacity); }
  TD_SHARED NodeScratch& node(int32_t index) const { return store_.node(slot_, index); }

  /// For a row that follows the history and then the `pending` drafts.
  TD_SHARED Bans bans(int32_t node_index, Ids pending) const {
    History past = history();
    past.length += pending.size;
    past.pending = pending;
    const bool too_short = past.generated() < record_.min_new_tokens;
    return {past, words(record_.bad_words), too_short ? ids(record_.end_ids) : Ids{},
            record_.ngram_size, store_.mask(slot_, node_index)};
  }

  TD_SHARED Progress progress() const {
    return {history(),
            {ids(record_.end_ids), words(record_.stop_words), record_.min_new_tokens,
             record_.max_new_tokens},
            record_.ending,
            record_.cum_logprob,
            record_.penalties.any() ? marks() : TokenMarks()};
  }

  /// Appends a token to a running request, and returns its progress then. Every token, drawn or
  /// forced, comes through here. Of the view it needs only the slot's address.
  template <class Workers>
  TD_SHARED Progress commit(Progress progress, int32_t token, float logprob) const {
    History& history = progress.history;
    progress.ending = progress.stop_criteria.after<Workers>(history, token);
    progress.cum_logprob += logprob;
    if (Workers::index() == 0) {
      const_cast<int32_t*>(history.data)[history.length] = token;
      sums()[history.generated()] = progress.cum_logprob;
      stored().cum_logprob = progress.cum_logprob;
      stored().history.size = history.length + 1;
      stored().ending = progress.ending;
      if (progress.counts.codes != nullptr) progress.counts.note<true>(token, true);
    }
    ++history.length;
    return progress;
  }

 private:
  template <class T>
  TD_SHARED T* part(int64_t offset) const {
    return store_.part<T>(slot_, offset);
  }

  TD_SHARED int32_t* values(Extent extent) const {
    return part<int32_t>(sizeof(SlotRecord)) + extent.offset;
  }

  TD_SHARED Words words(WordExtents extents) const {
    return {values(extents.tokens), values(extents.ends), extents.ends.size};
  }

  const SlotStore& store_;
  int32_t slot_;
  SlotRecord record_;
};

TD_SHARED SlotView SlotStore::operator[](int32_t slot) const { return {*this, slot}; }

}  // namespace tokendraw::kernels
