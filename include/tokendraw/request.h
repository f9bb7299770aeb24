#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <vector>

namespace tokendraw {

inline constexpr int32_t kMaxVocabSize = 1 << 20;
inline constexpr int32_t kMaxTopLogprobs = 1024;
inline constexpr int32_t kMaxBeamWidth = 128;

/// What became of a row.
enum class Status : int32_t {
  kRunning,        ///< A token was drawn and the request goes on.
  kEndId,          ///< The token is one of `end_ids`.
  kStopWord,       ///< The token completed one of `stop_words`.
  kLength,         ///< `max_new_tokens` or the slot's capacity was reached.
  kNoCandidate,    ///< Every token was masked or banned.
  kInvalidLogits,  ///< The row holds NaN or +inf.
  kBadInput,       ///< A value in the back end's memory was out of range, or a slot was repeated.
  kIdle,           ///< A padding row.
};

const char* nameOf(Status status);

/// When a beam search that has `beam_width` finished hypotheses ends.
enum class EarlyStopping : int32_t {
  kFalse,  ///< When no live beam would beat one of them at its present length.
  kTrue,   ///< At once.
  kNever,  ///< When no live beam can beat one of them at any length.
};

/// One sequence to decode. The defaults turn every stage off.
struct Request {
  std::vector<int32_t> prompt = {};
  /// Tokens generated earlier, to resume a preempted request.
  std::vector<int32_t> output = {};
  /// Without one, the request gets a fresh seed.
  std::optional<uint64_t> seed = {};

  float temperature = 1;  ///< 0 is greedy.
  int32_t top_k = 0;      ///< 0 or -1 is off.
  float top_p = 1;
  float min_p = 0;

  float repetition_penalty = 1;
  float presence_penalty = 0;
  float frequency_penalty = 0;
  std::map<int32_t, float> logit_bias = {};

  int32_t no_repeat_ngram_size = 0;
  std::vector<std::vector<int32_t>> bad_words = {};

  std::vector<std::vector<int32_t>> stop_words = {};
  std::vector<int32_t> end_ids = {};
  int32_t min_new_tokens = 0;
  int32_t max_new_tokens = std::numeric_limits<int32_t>::max();

  /// Report the token's log-probabilities, its rank and the size of the kept set.
  bool logprobs = false;
  /// Also list this many of the best tokens. Implies `logprobs`.
  int32_t top_logprobs = 0;

  /// Above 1, a beam search, which takes this many slots and allows no temperature or filter.
  int32_t beam_width = 1;
  float length_penalty = 1;
  EarlyStopping early_stopping = EarlyStopping::kFalse;
  /// Times the parent's beam index, it is added to a candidate's sum for ranking alone.
  float diversity_rate = 0;
};

}  // namespace tokendraw
