#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <vector>

#include "generate/completion.h"
#include "gpt2/model.h"
#include "tokendraw/dynamic_decode_layer.h"

namespace generate {

using AfterStep = std::function<void(std::span<const Completion>)>;

/// Decodes the requests as one batch until all have ended, calling `after_step` after each step.
std::vector<Completion> decode(gpt2::Model& model, std::span<const tokendraw::Request> requests,
                               const AfterStep& after_step);

// The speculative loop uses these too.

tokendraw::DecoderConfig configFor(const gpt2::Model& model,
                                   std::span<const tokendraw::Request> requests);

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
