#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "gpt2/config.h"
#include "gpt2/ops.h"
#include "gpt2/weights.h"
#include "tokendraw/compaction.h"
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

/// The prompts of the first sequences, with equal ones listed once.
struct SharedPrompts {
  std::vector<std::vector<int32_t>> prompts;
  std::vector<int32_t> batch_to_compact;  ///< Each sequence's index among them.
};

/// GPT-2 up to its LM head, in fp32 with a KV cache. On CUDA, all work is enqueued on `stream`. A
/// call that is refused throws `std::invalid_argument` and changes nothing.
class Model {
 public:
  /// `folder` holds config.json and model.safetensors.
  Model(const std::filesystem::path& folder, tokendraw::Device device, int32_t max_sequences,
        int32_t max_length, tokendraw::Stream stream = nullptr);

  const Config& config() const { return config_; }
  tokendraw::Device device() const { return device_; }
  int32_t maxSequences() const { return static_cast<int32_t>(cached_lengths_.size()); }
  int32_t maxLength() const { return max_length_; }
  /// For the LM head: [vocab_size, width].
  const Tensor& headWeights() const { return weights_.head(); }
  /// How many tokens have gone through the blocks so far.
  int64_t tokensFed() const { return tokens_fed_; }

  /// Feeds at most one run per sequence. Returns the hidden states that need logits, in order: fp32
  /// [rows, width] in the device's memory, valid until the next call.
  Tensor forward(std::span<const Run> runs);

  /// As `forward` with each sequence's whole prompt as its run, but it feeds each prompt once.
  Tensor prefill(const SharedPrompts& shared);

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
  /// With `spread`, runs are rows of its compact cache, from which each block's cache is filled.
  Tensor feed(std::span<const Run> runs, const tokendraw::UncompactCachesArgs* spread);
  void runBlocks(const Tensor& hidden, const Tensor& sequences, const Tensor& positions,
                 const tokendraw::UncompactCachesArgs* spread);
  void spreadCache(tokendraw::UncompactCachesArgs spread, const Tensor& cache) const;

  Config config_;
  tokendraw::Device device_;
  int32_t max_length_;
  tokendraw::Stream stream_;
  std::unique_ptr<Ops> ops_;
  tokendraw::Allocator allocator_;
  Weights weights_;
  std::vector<tokendraw::Buffer> caches_;  // Per block, as `Attention::cache`.
  std::vector<int32_t> cached_lengths_;    // Per sequence.
  int64_t tokens_fed_ = 0;

  // These grow to fit the largest call so far.
  tokendraw::Buffer tokens_, sequences_, positions_, logit_rows_, batch_to_compact_;
  tokendraw::Buffer hidden_, normalized_, qkv_, attended_, expanded_, selected_, compact_cache_;
};

}  // namespace gpt2
