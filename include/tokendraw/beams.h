// What a beam search gives back. docs/beams.md has the rules.
#pragma once

#include <cstdint>
#include <vector>

#include "tokendraw/request.h"
#include "tokendraw/tensor.h"

namespace tokendraw {

struct Hypothesis {
  std::vector<int32_t> tokens;  ///< The output, the ending token included.
  std::vector<float> logprobs;  ///< Each token's, after biases and penalties.
  float cum_logprob;            ///< Their sum.
  float score;                  ///< The sum over length ^ `length_penalty`.
  Status status;                ///< Why it ended, or `kRunning` for a beam that has not.
  int32_t stop_word;            ///< Which stop word ended it, or -1.

  bool operator==(const Hypothesis&) const = default;
};

/// For a KV cache that stays in place: entry t of a row names the beam whose cache holds that row's
/// position t. All are int32, in memory that the back end can reach.
struct CacheIndirectionArgs {
  Tensor source = {};     ///< [rows, S], as it was before the step.
  Tensor target = {};     ///< [rows, S], out. It must not overlap `source`.
  Tensor slots = {};      ///< [rows], as the step had them.
  Tensor parents = {};    ///< [rows], from the step.
  Tensor positions = {};  ///< [rows]: the position of each row's new token.
  /// Optional [1], out: set to 1 if a parent or position is out of range, which leaves its row of
  /// `target` alone, and else to 0. The CPU refuses such a call instead.
  Tensor error = {};
};

/// Gives each beam its parent's row, with its own index at its position. Padding rows are skipped.
void updateCacheIndirection(Device device, const CacheIndirectionArgs& args,
                            Stream stream = nullptr);

}  // namespace tokendraw
