#include "gpt2/word_splitter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <memory>
#include <stdexcept>
#include <string>

namespace gpt2 {
namespace {

using Pattern = std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)>;
using Match = std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)>;

std::string messageOf(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

Pattern compileWordPattern() {
  // Unicode's White_Space, spelled out because PCRE2's \s takes in U+180E as well.
  const std::string space = R"(\t-\r\x{85}\p{Z})";
  const std::string source = R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\p{L}\p{N})" + space +
                             "]+|[" + space + "]+(?![^" + space + "])|[" + space + "]+";
  int error = 0;
  PCRE2_SIZE offset = 0;
  Pattern pattern(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                                PCRE2_UTF | PCRE2_ANCHORED, &error, &offset, nullptr),
                  pcre2_code_free);
  if (!pattern) throw std::runtime_error("PCRE2 refused the word pattern: " + messageOf(error));
  return pattern;
}

}  // namespace

std::vector<std::string_view> splitWords(std::string_view text) {
  static const Pattern pattern = compileWordPattern();
  const Match match(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  std::vector<std::string_view> words;
  for (size_t start = 0; start < text.size(); start += words.back().size()) {
    // The first match checks the whole text's encoding.
    const int result =
        pcre2_match(pattern.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), start,
                    start == 0 ? 0 : PCRE2_NO_UTF_CHECK, match.get(), nullptr);
    if (result <= PCRE2_ERROR_UTF8_ERR1 && result >= PCRE2_ERROR_UTF8_ERR21) {
      throw std::invalid_argument("the text is not valid UTF-8 (" + messageOf(result) + ")");
    }
    if (result < 0) throw std::runtime_error("cannot split the text: " + messageOf(result));
    words.push_back(text.substr(start, pcre2_get_ovector_pointer(match.get())[1] - start));
  }
  return words;
}

}  // namespace gpt2
