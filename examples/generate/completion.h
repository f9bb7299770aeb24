#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tokendraw/request.h"

namespace generate {

struct Candidate {
  int32_t id;
  float logprob;
};

/// One row of a step's outputs. What the request did not ask for is NaN or empty.
struct Draw {
  int32_t token;
  float logprob;
  float sampled_logprob;
  std::vector<Candidate> top = {};
};

/// Of a hypothesis, among those of its beam search.
struct Standing {
  int32_t index;  ///< The best has 0.
  float score;
};

/// What one request has produced so far, or one hypothesis of a beam search.
struct Completion {
  size_t request = 0;  ///< Its index in the batch.
  uint64_t seed = 0;
  tokendraw::Status status = tokendraw::Status::kRunning;
  std::vector<Draw> draws = {};  ///< The ending token included.
  std::optional<Standing> standing = {};

  // Counted when speculating. The drafts after a rejected one are not tested.
  int64_t target_calls = 0;
  int64_t drafts_tested = 0;
  int64_t drafts_accepted = 0;

  /// Whether the last step had no token to give.
  bool failed() const {
    using enum tokendraw::Status;
    return status != kRunning && status != kEndId && status != kStopWord && status != kLength;
  }
};

}  // namespace generate
