#include "generate/cached_model.h"

#include <algorithm>

namespace generate {

int32_t CachedModel::room(std::span<const Sequence> sequences) const {
  size_t longest = 0;
  for (const Sequence& sequence : sequences) longest = std::max(longest, sequence.tokens.size());
  return model_.maxLength() - static_cast<int32_t>(longest);
}

tokendraw::Tensor CachedModel::forward(std::span<const Sequence> sequences, int32_t rows) {
  std::vector<gpt2::Run> runs;
  for (const auto& [slot, tokens] : sequences) {
    const auto first =
        std::min(std::ranges::mismatch(tokens, cached_[slot]).in1, tokens.end() - rows);
    runs.push_back({.sequence = slot,
                    .position = static_cast<int32_t>(first - tokens.begin()),
                    .tokens = {first, tokens.end()},
                    .logit_rows = rows});
    cached_[slot] = tokens;
  }
  const tokendraw::Tensor logits = model_.forward(runs);
  return logits.view({std::ssize(sequences), rows, logits.shape()[1]});
}

}  // namespace generate
