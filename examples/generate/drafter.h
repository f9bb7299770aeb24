#pragma once

#include <memory>
#include <span>
#include <vector>

#include "generate/cached_model.h"
#include "tokendraw/dynamic_decode_layer.h"

namespace generate {

/// One round's drafts for n requests. The tensors are on the device, and valid for the round.
struct Drafts {
  int32_t width = 0;
  tokendraw::Tensor tensor = {};  ///< [n, width], padded with -1.
  std::vector<int32_t> ids = {};  ///< The same on the host.
  tokendraw::Tensor logits = {};  ///< [n, width, pitch], for rejection sampling only.

  std::span<const int32_t> of(int64_t request) const {
    return std::span(ids).subspan(request * width, width);
  }

  /// The sequences with their first `count` drafts. Padding becomes a token that a model takes.
  std::vector<Sequence> appendedTo(std::vector<Sequence> sequences, int32_t count) const;
};

class Drafter {
 public:
  Drafter() = default;
  Drafter(const Drafter&) = delete;
  Drafter& operator=(const Drafter&) = delete;
  virtual ~Drafter() = default;

  /// Learns of equal prompts, before the first round.
  virtual void prefill(const gpt2::SharedPrompts& /*shared*/) {}

  /// Up to `limit` drafts per sequence, written to the device memory `space`.
  virtual Drafts propose(tokendraw::DecodeLayer& decoder, const std::vector<Sequence>& sequences,
                         const tokendraw::Tensor& slots, int32_t limit,
                         const tokendraw::Tensor& space) = 0;
};

std::unique_ptr<Drafter> makeLookupDrafter();

/// Loads a draft model for `target`. It stops drafting where its own context ends.
std::unique_ptr<Drafter> makeModelDrafter(const std::filesystem::path& folder,
                                          const gpt2::Model& target, bool for_rejection);

}  // namespace generate
