// When a request ends.
#pragma once

#include "kernels/edits/penalties.h"
#include "tokendraw/request.h"

namespace tokendraw::kernels {

struct Ending {
  Status status = Status::kRunning;
  int32_t stop_word = -1;
};

struct StopCriteria {
  Ids end_ids = {};
  Words stop_words = {};
  int32_t min_new_tokens = 0;
  int32_t max_new_tokens = kLargestInt;

  /// What `token` does to a request that follows `history` with it. All workers get the answer.
  template <class Workers>
  TD_SHARED Ending after(const History& history, int32_t token) const {
    constexpr int32_t kByEndId = -1;
    const int32_t generated = history.generated() + 1;
    const int32_t words = generated >= min_new_tokens ? stop_words.count : 0;
    int32_t reason = kLargestInt;
    if (words > 0 || end_ids.size > 0) {
      TD_FOR (int32_t i = Workers::index(); i < end_ids.size; i += Workers::count()) {
        if (end_ids.data[i] == token) reason = kByEndId;
      }
      TD_FOR (int32_t i = Workers::index(); i < words && i < reason; i += Workers::count()) {
        const Ids word = stop_words[i];
        const bool within_output = word.size > 0 && word.size <= generated;
        if (within_output && word.last() == token && history.leadsInto(word)) reason = i;
      }
      reason = Workers::least(reason);
    }
    if (reason == kByEndId) return {Status::kEndId};
    if (reason != kLargestInt) return {Status::kStopWord, reason};
    return {generated >= max_new_tokens ? Status::kLength : Status::kRunning};
  }
};

/// What committing a token needs to know of its request.
struct Progress {
  History history = {};
  StopCriteria stop_criteria = {};
  Ending ending = {};
  double cum_logprob = 0;
  TokenMarks counts = {};  ///< Null without penalties.
};

}  // namespace tokendraw::kernels
