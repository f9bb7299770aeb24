#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "gpt2/model.h"

namespace generate {

/// All tokens of one request so far. Its slot is its sequence in a KV cache too.
struct Sequence {
  int32_t slot;
  std::vector<int32_t> tokens;
};

/// Feeds a model only what its KV cache lacks, which also overwrites rejected drafts.
class CachedModel {
 public:
  explicit CachedModel(gpt2::Model& model) : model_(model), cached_(model.maxSequences()) {}

  /// How many more tokens the longest of the sequences may have. Negative if it does not fit.
  int32_t room(std::span<const Sequence> sequences) const;

  /// Puts the prompts into the cache, unless one does not fit.
  void prefill(const gpt2::SharedPrompts& shared);

  /// The hidden states of each sequence's last `rows` tokens, as [sequences, rows, width].
  tokendraw::Tensor forward(std::span<const Sequence> sequences, int32_t rows);

 private:
  gpt2::Model& model_;
  std::vector<std::vector<int32_t>> cached_;  // By slot.
};

}  // namespace generate
