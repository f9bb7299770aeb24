#pragma once

#include "kernels/draw/plan.h"
#include "kernels/edits/ending.h"

namespace tokendraw::kernels {

/// `Outputs` as plain pointers, each of which may be null.
struct OutputRows {
  int32_t* tokens = nullptr;
  Status* status = nullptr;
  bool beyond_status = false;  ///< Whether any of the rest is there.
  int32_t* stop_words = nullptr;
  float* logprobs = nullptr;
  float* cum_logprobs = nullptr;
  int32_t* ranks = nullptr;
  float* sampled_logprobs = nullptr;
  int32_t* kept_sizes = nullptr;
  int32_t* top_ids = nullptr;
  float* top_logprobs = nullptr;
  int32_t top_width = 0;
  int32_t* parents = nullptr;

  /// What a row that asks for log-probabilities and `top_count` tokens has a place for.
  TD_SHARED Wants wants(int32_t row, int32_t top_count) const {
    const int64_t offset = int64_t{row} * top_width;
    return {.logprob = logprobs != nullptr || cum_logprobs != nullptr,
            .rank = ranks != nullptr,
            .kept = sampled_logprobs != nullptr || kept_sizes != nullptr,
            .top_count = smaller(top_count, top_width),
            .top_ids = top_ids != nullptr ? top_ids + offset : nullptr,
            .top_logprobs = top_logprobs != nullptr ? top_logprobs + offset : nullptr};
  }

  TD_SHARED void writeToken(int32_t row, int32_t token, Status outcome) const {
    put(tokens, row, token);
    put(status, row, outcome);
  }

  template <class Workers>
  TD_SHARED void write(int32_t row, const Draw& draw, Ending ending, float cum_logprob,
                       int32_t parent = 0) const {
    if (Workers::index() == 0) writeToken(row, draw.token, ending.status);
    if (!beyond_status) return;
    if (Workers::index() == 0) {
      put(stop_words, row, ending.stop_word);
      put(logprobs, row, draw.logprob);
      put(cum_logprobs, row, cum_logprob);
      put(ranks, row, draw.rank);
      put(sampled_logprobs, row, draw.sampled_logprob);
      put(kept_sizes, row, draw.kept_size);
      put(parents, row, parent);
    }
    TD_FOR (int32_t i = draw.top_count + Workers::index(); i < top_width; i += Workers::count()) {
      put(top_ids, int64_t{row} * top_width + i, -1);
      put(top_logprobs, int64_t{row} * top_width + i, -kInfinity);
    }
  }

  /// Moves the first `count` of a row's best tokens to an earlier row.
  template <class Workers>
  TD_SHARED void moveTop(int64_t from, int64_t to, int32_t count) const {
    TD_FOR (int32_t i = Workers::index(); from != to && i < count; i += Workers::count()) {
      if (top_ids != nullptr) top_ids[to * top_width + i] = top_ids[from * top_width + i];
      if (top_logprobs != nullptr)
        top_logprobs[to * top_width + i] = top_logprobs[from * top_width + i];
    }
  }

 private:
  template <class T>
  TD_SHARED static void put(T* array, int64_t index, T value) {
    if (array != nullptr) array[index] = value;
  }
};

}  // namespace tokendraw::kernels
