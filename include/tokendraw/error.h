#pragma once

#include <stdexcept>
#include <string>

namespace tokendraw {

enum class ErrorCode {
  kInvalidArgument,  ///< The call was refused and changed nothing.
  kOutOfMemory,
  kCuda,        ///< The CUDA runtime failed, or this build has no CUDA.
  kCollective,  ///< Ranks failed to talk.
  kAssertion,   ///< An assertion that the caller asked for failed.
};

/// What the library throws. The message names the cause, and the field or key where there is one.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace tokendraw
