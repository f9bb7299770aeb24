// What a beam search keeps. Each beam has a slot's memory, its column; the first holds the search.
#pragma once

#include "kernels/draw/logarithm.h"
#include "kernels/edits/ending.h"

namespace tokendraw::kernels {

/// The most tokens that one beam can have to offer.
inline constexpr int32_t kMaxCandidates = 1024;

TD_SHARED_RARE double lengthFactor(int32_t length, float penalty) {
  return naturalExp(-penalty * naturalLog(static_cast<double>(length)));
}

struct BeamSettings {
  int32_t width = 1;
  float length_penalty = 1;
  float diversity_rate = 0;
  EarlyStopping early_stopping = EarlyStopping::kFalse;

  /// How many of all beams' candidates a step looks at.
  constexpr int64_t considered(int64_t end_ids) const {
    return larger<int64_t>(2, 1 + end_ids) * width;
  }

  /// How many of one beam's can matter: those that may go on, and those that may end among them.
  constexpr int64_t offered(int64_t end_ids, int64_t stop_words) const {
    return smaller(considered(end_ids), width + end_ids + stop_words);
  }

  TD_SHARED float score(float sum, int32_t length) const {
    return static_cast<float>(sum * lengthFactor(length, length_penalty));
  }
};

struct Beam {
  int32_t column;
  /// The columns whose marks it owns and reads. Marks lag one token behind, so that a beam can copy
  /// its parent's while a sibling reads them.
  int32_t own_marks;
  int32_t read_marks;
  int32_t token;
  int32_t parent;
  float sum;
  float logprob;
  float raw_logprob;
};

/// Among equal scores the one that came first is the better.
TD_SHARED uint64_t standingOf(float score, uint32_t arrival) {
  return uint64_t{keyOf(score)} << 32 | ~arrival;
}

/// A hypothesis: a last token, after the node of the step before in `column`.
struct Finished {
  uint64_t standing;
  int32_t column;
  int32_t length;
  int32_t token;
  float logprob;
  float sum;
  Ending ending;

  TD_SHARED float score() const { return valueOfKey(static_cast<uint32_t>(standing >> 32)); }
};

struct SearchProgress {
  BeamSettings settings;
  int32_t generated = 0;
  int32_t live = 1;  ///< The first this many beams are.
  int32_t finished = 0;
  uint32_t arrivals = 0;  ///< In the pool, ever.
  float worst_score = 0;  ///< Of a full pool.
  Ending ending = {};

  /// In a step that left the beams as they were.
  constexpr bool failed() const {
    return ending.status == Status::kInvalidLogits || ending.status == Status::kBadInput;
  }
};

struct alignas(16) SearchState {
  SearchProgress progress;
  uint32_t rows_done;  ///< Of the running step.
  alignas(16) Beam beams[kMaxBeamWidth];
  Finished pool[kMaxBeamWidth];
};

/// Orders candidates by their sum with the diversity term, then by beam, then by place in the
/// beam's list. 0 is none.
struct CandidateKey {
  uint64_t bits;

  TD_SHARED static CandidateKey of(float score, int32_t beam, int32_t place, bool ends) {
    const auto low = static_cast<uint32_t>(beam << 16 | place << 1 | (ends ? 1 : 0));
    return {score == -kInfinity ? 0 : uint64_t{keyOf(score)} << 32 | ~low};
  }
  TD_SHARED float score() const { return valueOfKey(static_cast<uint32_t>(bits >> 32)); }
  TD_SHARED int32_t beam() const { return static_cast<int32_t>(~bits >> 16 & 0xffff); }
  TD_SHARED int32_t place() const { return static_cast<int32_t>(~bits >> 1 & 0x7fff); }
  /// By an end id or a stop word.
  TD_SHARED bool ends() const { return (~bits & 1) != 0; }
};

struct Candidate {
  CandidateKey key;
  int32_t token;
  int32_t stop_word;
  float logprob;
  float raw_logprob;
};

}  // namespace tokendraw::kernels
