// What a decoder keeps of a request, in the back end's memory.
#pragma once

#include <cstddef>

#include "kernels/draw/plan.h"
#include "kernels/edits/ending.h"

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
struct SlotRecord {
  uint32_t taken = 0;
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

/// Where each part of a slot lies, in bytes from its start.
struct SlotLayout {
  int64_t sums = 0;  ///< The running sum after each generated token, for rolling back.
  int64_t codes = 0;
  int64_t entries = 0;
  int64_t merged_mask = 0;
  int64_t size = 0;

  static constexpr SlotLayout of(int32_t vocab_size, int32_t max_length, int64_t list_values,
                                 int32_t max_biases) {
    constexpr int64_t kAlignment = 128;
    SlotLayout layout;
    const auto take = [&](int64_t count, int64_t element_size) {
      const int64_t start = layout.size;
      layout.size += (count * element_size + kAlignment - 1) / kAlignment * kAlignment;
      return start;
    };
    take(int64_t{sizeof(SlotRecord) / sizeof(int32_t)} + list_values + max_length, sizeof(int32_t));
    layout.sums = take(max_length, sizeof(double));
    layout.codes = take(TokenMarks::codeWords(vocab_size), sizeof(uint32_t));
    layout.entries =
        take(TokenMarks::capacityFor(max_biases, max_length), sizeof(TokenMarks::Entry));
    layout.merged_mask = take(maskWords(vocab_size), sizeof(uint32_t));
    return layout;
  }
};

class SlotView {
 public:
  TD_SHARED SlotView(std::byte* start, const SlotLayout& layout) : start_(start), layout_(layout) {}

  TD_SHARED SlotRecord& record() const { return *part<SlotRecord>(0); }
  TD_SHARED double* sums() const { return part<double>(layout_.sums); }

  TD_SHARED Ids ids(Extent extent) const { return {values(extent), extent.size}; }

  TD_SHARED History history() const {
    return {values(record().history), 1, record().prompt_length, 0, record().history.size};
  }

  TD_SHARED TokenMarks marks() const {
    if (record().mark_capacity == 0) return {};
    return {part<uint32_t>(layout_.codes), part<TokenMarks::Entry>(layout_.entries),
            record().mark_capacity};
  }

  TD_SHARED Bans bans() const {
    const bool too_short = history().generated() < record().min_new_tokens;
    return {history(), words(record().bad_words), too_short ? ids(record().end_ids) : Ids{},
            record().ngram_size, part<uint32_t>(layout_.merged_mask)};
  }

  TD_SHARED StopCriteria stopCriteria() const {
    return {ids(record().end_ids), words(record().stop_words), record().min_new_tokens,
            record().max_new_tokens};
  }

  /// Appends a token to a running request. Every token, drawn or forced, comes through here.
  template <class Workers>
  TD_SHARED Ending commit(int32_t token, float logprob) const {
    const History before = history();
    const Ending ending = stopCriteria().after<Workers>(before, token);
    Workers::sync();
    if (Workers::index() == 0) {
      SlotRecord& state = record();
      const TokenMarks seen = marks();
      const bool penalised = state.penalties.any();
      const double sum = state.cum_logprob + logprob;
      values(state.history)[before.length] = token;
      sums()[before.generated()] = sum;
      state.cum_logprob = sum;
      state.history.size = before.length + 1;
      state.ending = ending;
      if (penalised) seen.note(token, true);
    }
    return ending;
  }

 private:
  template <class T>
  TD_SHARED T* part(int64_t offset) const {
    return reinterpret_cast<T*>(start_ + offset);
  }

  TD_SHARED int32_t* values(Extent extent) const {
    return part<int32_t>(sizeof(SlotRecord)) + extent.offset;
  }

  TD_SHARED Words words(WordExtents extents) const {
    return {values(extents.tokens), values(extents.ends), extents.ends.size};
  }

  std::byte* start_;
  const SlotLayout& layout_;
};

struct SlotStore {
  std::byte* memory = nullptr;
  SlotLayout layout;
  int32_t slots = 0;
  int32_t vocab_size = 0;

  TD_SHARED SlotView operator[](int32_t slot) const {
    return {memory + slot * layout.size, layout};
  }
};

}  // namespace tokendraw::kernels
