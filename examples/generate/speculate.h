#pragma once

#include "generate/decode.h"
#include "generate/drafter.h"

namespace generate {

/// As `decode`, but each call of the model also verifies up to `draft_tokens` drafts per request.
std::vector<Completion> speculate(Target& target, Drafter& drafter, int32_t draft_tokens,
                                  std::span<const tokendraw::Request> requests,
                                  const AfterStep& after_step);

}  // namespace generate
