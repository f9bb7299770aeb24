// The arguments of speculative decoding. n is the number of requests in a call and K the room for
// drafts of each. All tensors lie in memory that the back end can reach, and ids are int32.
#pragma once

#include <cstdint>
#include <optional>

#include "tokendraw/outputs.h"
#include "tokendraw/tensor.h"

namespace tokendraw {

inline constexpr int32_t kMaxDrafts = 64;

/// How a drafter's logits are sampled. A field that is not set is the request's own.
struct DraftSampling {
  std::optional<float> temperature = {};
  std::optional<int32_t> top_k = {};
  std::optional<float> top_p = {};
  std::optional<float> min_p = {};
};

/// For drawing one draft per request from a draft model's logits.
struct DraftInputs {
  Tensor logits = {};  ///< [n, pitch]
  Tensor slots = {};   ///< [n]
  /// [n, K]. Columns before `index` hold the drafts so far. Column `index` is written, with -1 for
  /// a request that has nothing to draw.
  Tensor drafts = {};
  int32_t index = 0;
  /// As in `StepInputs`.
  Tensor mask = {};
  Tensor mask_rows = {};
  DraftSampling sampling = {};
  /// Leaves out biases, penalties and bans, as rejection sampling assumes. It allows no mask.
  bool for_rejection = false;
};

/// For drafting by prompt lookup: the tokens that followed the latest earlier occurrence of the
/// history's longest ending of `min_ngram` to `max_ngram` tokens.
struct LookupInputs {
  Tensor slots = {};         ///< [n]
  Tensor drafts = {};        ///< [n, K]. Written, and padded with -1.
  Tensor draft_counts = {};  ///< Optional [n]. Written.
  int32_t min_ngram = 1;
  int32_t max_ngram = 3;
};

struct VerifyInputs {
  /// [n, K + 1, pitch]. Row 0 follows the request's history, and row j + 1 follows draft j.
  Tensor logits = {};
  Tensor slots = {};   ///< [n]: each request's slot, or `kPaddingRow`.
  Tensor drafts = {};  ///< [n, K]. An id outside the vocabulary matches nothing.
  /// Optional [n]: how many of the K drafts each request has.
  Tensor draft_counts = {};
  /// Optional [n, K], for trees: each draft's parent, an earlier draft or -1 for the history.
  /// Without it the drafts are a chain.
  Tensor draft_parents = {};
  /// As in `StepInputs`, for the n * (K + 1) rows.
  Tensor mask = {};
  Tensor mask_rows = {};
  /// Optional [n, K, pitch]: the logits that each draft of a chain was drawn from. With them the
  /// method is rejection sampling, and without them token match.
  Tensor draft_logits = {};
  DraftSampling draft_sampling = {};
};

struct VerifyOutputs {
  /// n * (K + 1) rows. Row i * (K + 1) + j holds what a plain step would report for request i's
  /// j-th token. A failure follows the last token, and the remaining rows are `Status::kIdle`.
  Outputs positions = {};
  Tensor counts = {};  ///< [n]: how many tokens were committed.
  Tensor status = {};  ///< Optional [n]: each request's status afterwards.
  /// Optional [n, K + 1]: the row of `logits` that each token came from, padded with -1. Those are
  /// the positions whose KV entries stay.
  Tensor path = {};
};

/// For a host that has sampled the target itself. N is the batch and W the beam width.
struct AcceptTokensArgs {
  Tensor draft_tokens = {};      ///< [N, W, max_drafts]
  Tensor target_tokens = {};     ///< [N, W, S]
  Tensor context_lengths = {};   ///< [N, W]
  Tensor num_drafts = {};        ///< [N]
  Tensor finished_steps = {};    ///< bool or uint8 [max_drafts + 1, N, W]
  Tensor sequence_lengths = {};  ///< [N, W], in and out.
  Tensor finished = {};          ///< bool or uint8 [N, W], out.
  Tensor finished_sum = {};      ///< [1], out: how many rows are finished.
  /// Optional [1], out: how many rows had a length or count out of range and were left alone.
  /// The CPU refuses such a call instead.
  Tensor bad_rows = {};
};

/// Cuts each sequence after the first target token that differs from its draft.
void acceptTokens(Device device, const AcceptTokensArgs& args, Stream stream = nullptr);

}  // namespace tokendraw
