#include "generate/cached_model.h"

#include <algorithm>

namespace generate {

int32_t CachedModel::room(std::span<const Sequence> sequences) const {
  size_t longest = 0;
  for (const Sequence& sequence : sequences) longest = std::max(longest, sequence.tokens.size());
  return model_.maxLength() - static_cast<int32_t>(longest);
}

void CachedModel::prefill(const gpt2::SharedPrompts& shared) {
  for (const std::vector<int32_t>& prompt : shared.prompts) {
    if (std::ssize(prompt) > model_.maxLength()) return;
  }
  model_.prefill(shared);
  std::ranges::transform(shared.batch_to_compact, cached_.begin(),
                         [&](int32_t index) { return shared.prompts[index]; });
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
  const tokendraw::Tensor hidden = model_.forward(runs);
  return hidden.view({std::ssize(sequences), rows, hidden.shape()[1]});
}

}  // namespace generate
