#pragma once

#include <array>
#include <charconv>
#include <sstream>

#include "tokendraw/error.h"

namespace tokendraw {

template <class Part>
void writePart(std::ostream& message, const Part& part) {
  message << part;
}

/// In the fewest digits that read back as the same number.
inline void writePart(std::ostream& message, float number) {
  std::array<char, 32> digits{};
  std::to_chars(digits.data(), &digits.back(), number);
  message << digits.data();
}

/// Refuses a call with a message made of `parts`.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(const Parts&... parts) {
  std::ostringstream message;
  message.precision(8);
  (writePart(message, parts), ...);
  throw Error(ErrorCode::kInvalidArgument, message.str());
}

template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) refuse(parts...);
}

}  // namespace tokendraw
