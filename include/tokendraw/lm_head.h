// From hidden states to tokens. Link tokendraw::lm_head; docs/lm-head.md describes it.
#pragma once

#include <cstdint>
#include <memory>

#include "tokendraw/dynamic_decode_layer.h"
#include "tokendraw/sample.h"

namespace tokendraw {

struct LmHeadConfig {
  Device device = Device::kCpu;
  /// [tokens, hidden]; fp32, fp16 or bf16, in memory that the back end can reach. Of a split
  /// vocabulary, this rank's rows, which may be none. It must outlive the head, unchanged.
  Tensor weights = {};
  /// Optional [tokens], of the same type and life.
  Tensor bias = {};
  /// The most hidden states in a call.
  int32_t max_rows = 64;
  /// Without it, logits on CUDA have the type of the weights. The CPU's are always fp32.
  bool fp32_logits = false;
  /// As in `DecoderConfig`.
  Allocator* allocator = nullptr;
  Stream stream = nullptr;
};

/// Multiplies hidden states by the output embeddings, with cuBLASLt or OpenBLAS. Hidden states have
/// the type of the weights. Calls allocate nothing and never wait, so a graph can capture them.
/// One thread uses it at a time, and the caller orders calls made on different streams.
/// Destruction waits for the device.
class LmHead {
 public:
  explicit LmHead(const LmHeadConfig& config);
  LmHead(LmHead&&) noexcept;
  LmHead& operator=(LmHead&&) noexcept;
  ~LmHead();

  /// [..., hidden] gives [..., pitch], in the head's own memory, until its next call. Rows are
  /// padded with -inf to a multiple of 16 bytes.
  Tensor logits(const Tensor& hidden, Stream stream = nullptr);

  /// `decoder.step` on the logits of `hidden` ([rows, hidden]). `inputs.logits` must be absent.
  void step(DecodeLayer& decoder, const Tensor& hidden, StepInputs inputs, const Outputs& outputs,
            Stream stream = nullptr);
  /// Likewise `decoder.verify`, for [n, K + 1, hidden].
  void verify(DecodeLayer& decoder, const Tensor& hidden, VerifyInputs inputs,
              const VerifyOutputs& outputs, Stream stream = nullptr);
  /// Likewise the stateless call, where a `vocab_size` of 0 stands for the head's tokens.
  void sample(const Tensor& hidden, SampleParams params, const Outputs& outputs,
              Stream stream = nullptr);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tokendraw
