#pragma once

#include <string_view>
#include <vector>

namespace gpt2 {

/// Cuts text into the pieces within which GPT-2 merges bytes: contractions, runs of letters, digits
/// or other signs with one leading space, and white space.
/// Throws `std::invalid_argument` if the text is not UTF-8.
std::vector<std::string_view> splitWords(std::string_view text);

}  // namespace gpt2
