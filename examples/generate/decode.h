#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <vector>

#include "generate/completion.h"
#include "generate/target.h"

namespace generate {

using AfterStep = std::function<void(std::span<const Completion>)>;

/// Decodes the requests as one batch until all have ended, calling `after_step` after each step.
/// Returns their completions in order: one for each, or for each hypothesis of a beam search.
std::vector<Completion> decode(Target& target, std::span<const tokendraw::Request> requests,
                               const AfterStep& after_step);

// The speculative loop uses these too.

/// Adds a row of host outputs to a completion.
void record(const tokendraw::Outputs& outputs, int64_t row, Completion& completion);

/// Copies each item's slot to the start of `buffer`, and returns that part.
template <class Item>
tokendraw::Tensor uploadSlots(const std::vector<Item>& items, int32_t Item::* slot,
                              const tokendraw::Buffer& buffer) {
  std::vector<int32_t> slots(items.size());
  std::ranges::transform(items, slots.begin(), slot);
  const tokendraw::Tensor uploaded = buffer.tensor().slice(0, std::ssize(slots));
  tokendraw::copy(uploaded, tokendraw::Tensor::of(slots));
  return uploaded;
}

}  // namespace generate
