// What a row asks for and what it gets.
//
// A "job" is the front of one public call. It has `LogitRows logits`, says in `kEdits` whether its
// rows can have edits or bans and in `anyRaw()` whether any can want raw log-probabilities, and
// gives each row
//   open<Workers>(row, plan)          worker 0 writes the plan;
//   close<Workers>(row, plan, draw)   commits and reports the result.
#pragma once

#include "kernels/draw/clocks.h"
#include "kernels/edits/bans.h"
#include "kernels/edits/penalties.h"
#include "kernels/numbers.h"
#include "tokendraw/request.h"

namespace tokendraw::kernels {

struct LogitRows {
  Floats values = {};
  int64_t pitch = 0;
  int32_t rows = 0;
  int32_t vocab_size = 0;

  TD_SHARED Floats row(int32_t index) const { return values + index * pitch; }
};

constexpr bool validTemperature(float value) { return value >= 0 && value < kInfinity; }
constexpr bool validTopK(int64_t value) { return value >= -1; }
constexpr bool validProbability(float value) { return value >= 0 && value <= 1; }

/// A top-k as `Sampling` holds it: 0 when it keeps everything.
constexpr int32_t effectiveTopK(int64_t top_k, int32_t vocab_size) {
  return top_k > 0 && top_k < vocab_size ? static_cast<int32_t>(top_k) : 0;
}

/// A temperature as `Sampling` holds it: its inverse is finite, or it is 0.
constexpr float effectiveTemperature(float temperature) {
  return temperature == 0 ? 0 : larger(temperature, 0x1p-120F);
}

struct Sampling {
  float temperature = 1;
  int32_t top_k = 0;
  float top_p = 1;
  float min_p = 0;

  constexpr bool greedy() const { return temperature == 0 || top_k == 1 || top_p == 0; }
};

/// Up to this k, top-k lists its tokens; beyond it, it finds only their floor.
inline constexpr int32_t kMaxListed = kMaxTopLogprobs;

/// What turns the raw logits into the processed ones, in this order.
struct Edits {
  Floats shared_bias = {};
  TokenMarks marks = {};
  Penalties penalties = {};
  const uint32_t* mask = nullptr;

  TD_SHARED bool any() const {
    return shared_bias.data != nullptr || marks.codes != nullptr || mask != nullptr;
  }
};

enum class View { kProcessed, kRaw };

struct Wants {
  bool logprob = false;
  bool rank = false;
  bool kept = false;      ///< The kept set's size and the log-probability within it.
  bool tempered = false;  ///< The log-probability after edits and temperature, with no filter.
  int32_t top_count = 0;
  int32_t* top_ids = nullptr;
  float* top_logprobs = nullptr;

  constexpr bool raw() const { return logprob || rank || top_count > 0; }
};

struct RowPlan {
  /// With any other status the row is not read.
  Status status = Status::kRunning;
  /// The job's own name for the request, if it has one.
  int32_t owner = -1;
  /// If not negative, this token is reported in place of a drawn one.
  int32_t given_token = -1;
  Sampling sampling = {};
  Clocks clocks = {};
  Wants wants = {};
  Edits edits = {};
  Bans bans = {};

  // What the streaming pass must leave, beyond tile maxima.
  TD_SHARED bool needsUnmaskedCount() const {
    return wants.kept && !sampling.greedy() && sampling.top_k == 0 && sampling.top_p >= 1 &&
           sampling.min_p == 0;
  }
  TD_SHARED bool needsMass() const {
    return needsUnmaskedCount() || (wants.tempered && sampling.temperature > 0) ||
           (!sampling.greedy() && sampling.top_k == 0 && sampling.top_p < 1);
  }
  TD_SHARED bool rawEqualsProcessed() const {
    return needsMass() && sampling.temperature == 1 && !edits.any();
  }
  TD_SHARED bool needsTileClocks() const {
    return given_token < 0 && !sampling.greedy() &&
           (sampling.top_k == 0 || sampling.top_k > kMaxListed);
  }
};

struct Draw {
  Status status = Status::kRunning;
  int32_t token = 0;
  float logprob = kNotANumber;
  float sampled_logprob = kNotANumber;
  float tempered_logprob = kNotANumber;
  int32_t rank = 0;
  int32_t kept_size = 0;
  int32_t top_count = 0;  ///< How many entries of `top_ids` and `top_logprobs` are written.
};

}  // namespace tokendraw::kernels
