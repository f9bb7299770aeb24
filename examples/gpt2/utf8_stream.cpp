#include "gpt2/utf8_stream.h"

#include <cstdint>
#include <utility>

namespace gpt2 {
namespace {

constexpr const char* kReplacement = "\xEF\xBF\xBD";

// 0 for a byte that starts no character.
size_t lengthFromLead(uint8_t lead) {
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  if (lead < 0xE0) return 2;
  return lead < 0xF0 ? 3 : 4;
}

bool continues(std::string_view start, uint8_t byte) {
  if (byte < 0x80 || byte > 0xBF) return false;
  if (start.size() > 1) return true;
  switch (static_cast<uint8_t>(start[0])) {
    case 0xE0: return byte >= 0xA0;  // Not overlong.
    case 0xED: return byte < 0xA0;   // Not a surrogate.
    case 0xF0: return byte >= 0x90;  // Not overlong.
    case 0xF4: return byte < 0x90;   // Not past U+10FFFF.
    default: return true;
  }
}

}  // namespace

std::string Utf8Stream::push(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) {
    if (!unfinished_.empty() && !continues(unfinished_, byte)) text += finish();
    unfinished_ += byte;
    const size_t length = lengthFromLead(unfinished_[0]);
    if (length == 0) {
      text += finish();
    } else if (length == unfinished_.size()) {
      text += std::exchange(unfinished_, {});
    }
  }
  return text;
}

std::string Utf8Stream::finish() {
  return std::exchange(unfinished_, {}).empty() ? "" : kReplacement;
}

}  // namespace gpt2
