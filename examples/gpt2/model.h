#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "gpt2/config.h"
#include "gpt2/ops.h"
#include "gpt2/weights.h"
#include "tokendraw/memory.h"

namespace gpt2 {

/// Consecutive tokens of one sequence.
struct Run {
  int32_t sequence = 0;  ///< Its index in the KV cache.
  /// Of the first token. What the cache holds from there on is forgotten.
  int32_t position = 0;
  std::vector<int32_t> tokens = {};
  int32_t logit_rows = 1;  ///< How many of the last tokens need logits.

  /// The run that feeds `token` after this one.
  Run followedBy(int32_t token) const {
    return {sequence, position + static_cast<int32_t>(tokens.size()), {token}};
  }
};

/// GPT-2 in fp32 with a KV cache. On CUDA, all work is enqueued on `stream`. A call that is refused
/// throws `std::invalid_argument` and changes nothing.
class Model {
 public:
  /// `folder` holds config.json and model.safetensors.
  Model(const std::filesystem::path& folder, tokendraw::Device device, int32_t max_sequences,
        int32_t max_length, tokendraw::Stream stream = nullptr);

  const Config& config() const { return config_; }
  tokendraw::Device device() const { return device_; }
  int32_t maxSequences() const { return static_cast<int32_t>(cached_lengths_.size()); }
  int32_t maxLength() const { return max_length_; }

  /// Feeds at most one run per sequence. Returns the logits asked for, in order: fp32
  /// [rows, pitch >= vocab_size] in the device's memory, valid until the next call.
  Tensor forward(std::span<const Run> runs);

  /// Makes sequence `to` a copy of the first `length` positions of sequence `from`.
  void copySequence(int32_t from, int32_t to, int32_t length);

 private:
  void checkRuns(std::span<const Run> runs) const;
  void checkCached(int32_t sequence, int32_t length) const;
  Tensor scratch(tokendraw::Buffer& buffer, tokendraw::DataType type,
                 const tokendraw::Shape& shape);
  Tensor matrix(tokendraw::Buffer& buffer, int64_t rows, int64_t columns);
  Tensor upload(tokendraw::Buffer& buffer, const std::vector<int32_t>& values);
  Tensor normalize(const Tensor& in, const Affine& norm);
  void project(const Tensor& out, const Tensor& in, const Affine& linear, Write write);
  void runBlocks(const Tensor& hidden, const Tensor& sequences, const Tensor& positions);
  Tensor logitsOf(const Tensor& hidden, const std::vector<int32_t>& rows);

  Config config_;
  tokendraw::Device device_;
  int32_t max_length_;
  tokendraw::Stream stream_;
  std::unique_ptr<Ops> ops_;
  tokendraw::Allocator allocator_;
  Weights weights_;
  std::vector<tokendraw::Buffer> caches_;  // Per block, as `Attention::cache`.
  std::vector<int32_t> cached_lengths_;    // Per sequence.

  // These grow to fit the largest call so far.
  tokendraw::Buffer tokens_, sequences_, positions_, logit_rows_;
  tokendraw::Buffer hidden_, normalized_, qkv_, attended_, expanded_, selected_, logits_;
};

}  // namespace gpt2
