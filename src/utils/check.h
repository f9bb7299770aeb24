#pragma once

#include <sstream>

#include "tokendraw/error.h"

namespace tokendraw {

/// Refuses a call with a message made of `parts`.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(const Parts&... parts) {
  std::ostringstream message;
  message.precision(8);
  (message << ... << parts);
  throw Error(ErrorCode::kInvalidArgument, message.str());
}

template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) refuse(parts...);
}

}  // namespace tokendraw
