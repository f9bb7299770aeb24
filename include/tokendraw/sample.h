#pragma once

#include <cstdint>
#include <optional>

#include "tokendraw/outputs.h"
#include "tokendraw/request.h"
#include "tokendraw/tensor.h"

namespace tokendraw {

/// One value for all rows, or a tensor with one per row in memory that the back end can reach:
/// fp32 or fp64 for a float, and any 32- or 64-bit integer type for an integer.
template <class T>
struct PerRow {
  PerRow(T value) : all(value) {}
  PerRow(const Tensor& values) : each(values) {}

  T all = {};
  Tensor each = {};
};

/// The arguments of a stateless call. Fields mean what they do in `Request`.
struct SampleParams {
  /// Columns from here on are padding. 0 means that there is none.
  int32_t vocab_size = 0;
  PerRow<float> temperature = 1.0F;
  PerRow<int32_t> top_k = 0;
  PerRow<float> top_p = 1.0F;
  PerRow<float> min_p = 0.0F;
  /// Needs `position`. Without a seed each row gets a fresh one; that is refused under graph
  /// capture unless `temperature` is 0 for all rows.
  std::optional<PerRow<uint64_t>> seed = {};
  /// The length of the sequence so far, prompt included.
  std::optional<PerRow<int64_t>> position = {};
  /// CPU threads across rows. 0 leaves the number to OpenMP.
  int32_t threads = 0;
};

/// Draws one token per row of `logits` ([rows, pitch]; fp32, fp16 or bf16). Device logits are
/// handled by one kernel on `stream`, others by the CPU. Needs no scratch memory from the caller.
void sample(const Tensor& logits, const SampleParams& params, const Outputs& outputs,
            Stream stream = nullptr);

/// Reports for the given `tokens` (int32, one per row) what `sample` would had it drawn them. A
/// token outside the kept set has a sampled log-probability of -inf. `outputs.tokens` may be
/// absent.
void score(const Tensor& logits, const Tensor& tokens, const SampleParams& params,
           const Outputs& outputs, Stream stream = nullptr);

}  // namespace tokendraw
