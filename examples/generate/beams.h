#pragma once

#include <span>
#include <vector>

#include "generate/completion.h"
#include "gpt2/model.h"
#include "tokendraw/beams.h"

namespace generate {

/// The runs that feed one request's new beams their tokens, each in a sequence of the KV cache that
/// holds its parent's history. `beams` are the runs of the last step.
std::vector<gpt2::Run> followParents(gpt2::Model& model, std::span<const gpt2::Run> beams,
                                     std::span<const int32_t> parents,
                                     std::span<const int32_t> tokens);

/// A completion for each hypothesis of a search that has ended, or `search` itself if it has none.
std::vector<Completion> completionsOf(const Completion& search,
                                      std::span<const tokendraw::Hypothesis> hypotheses);

}  // namespace generate
