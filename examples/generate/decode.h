#pragma once

#include <functional>
#include <span>
#include <vector>

#include "generate/completion.h"
#include "gpt2/model.h"
#include "tokendraw/request.h"

namespace generate {

/// Decodes the requests as one batch until all have ended, calling `after_step` after each step.
std::vector<Completion> decode(gpt2::Model& model, std::span<const tokendraw::Request> requests,
                               const std::function<void(std::span<const Completion>)>& after_step);

}  // namespace generate
