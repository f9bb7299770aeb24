#pragma once

#include <span>
#include <vector>

#include "generate/options.h"
#include "gpt2/config.h"
#include "gpt2/tokenizer.h"
#include "tokendraw/request.h"

namespace generate {

/// One request per sample of each prompt. The decoder checks their fields; this checks their text.
std::vector<tokendraw::Request> makeRequests(const Options& options, const gpt2::Config& config,
                                             const gpt2::Tokenizer& tokenizer);

/// The room that the longest of them needs with its drafts, up to the model's context.
int32_t lengthNeeded(std::span<const tokendraw::Request> requests, int32_t drafts,
                     const gpt2::Config& config);

}  // namespace generate
