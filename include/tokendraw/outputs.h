#pragma once

#include <cstdint>
#include <memory>

#include "tokendraw/memory.h"
#include "tokendraw/tensor.h"

namespace tokendraw {

/// Where a call writes, one entry per row of logits, in memory that the back end can reach.
/// A tensor may have more rows than the call. Only `tokens` is required, and what is absent is not
/// computed. A row without log-probabilities holds NaN, rank 0, size 0 and ids of -1.
struct Outputs {
  Tensor tokens = {};            ///< int32. Always in [0, vocab_size), whatever the status.
  Tensor status = {};            ///< `Status`.
  Tensor stop_words = {};        ///< int32. Which stop word ended the request, or -1.
  Tensor logprobs = {};          ///< fp32. Log-softmax of the logits as handed in, at the token.
  Tensor cum_logprobs = {};      ///< fp32. The request's sum of `logprobs`.
  Tensor ranks = {};             ///< int32. The token's place among the logits; the best is 1.
  Tensor sampled_logprobs = {};  ///< fp32. Under the distribution really drawn from.
  Tensor kept_sizes = {};        ///< int32. How many tokens that distribution has.
  Tensor top_ids = {};           ///< int32 [rows, n]. The best of the logits, padded with -1.
  Tensor top_logprobs = {};      ///< fp32 [rows, n], padded with -inf.
  Tensor parents = {};  ///< int32. The beam of its request that the row continues; 0 without beams.
};

/// Owns a full set of `Outputs`, and brings copies of it to the host without stalling the GPU.
class OutputBuffers {
 public:
  /// How many fetches may be waiting to be taken.
  static constexpr int kMaxPending = 2;

  /// `allocator` and `host_allocator` are as in `DecoderConfig`; null picks the built-in ones.
  OutputBuffers(Device device, int32_t rows, int32_t top_logprobs = 0, Stream stream = nullptr,
                Allocator* allocator = nullptr, Allocator* host_allocator = nullptr);
  OutputBuffers(OutputBuffers&&) noexcept;
  OutputBuffers& operator=(OutputBuffers&&) noexcept;
  ~OutputBuffers();

  /// The tensors to pass to a step. Their addresses never change.
  const Outputs& outputs() const;

  /// Enqueues one copy of all outputs to the host, and returns at once.
  void fetch(Stream stream = nullptr);

  /// Waits for the oldest fetch alone and returns its host tensors, valid until the next `take`.
  const Outputs& take();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tokendraw
