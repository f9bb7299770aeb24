#pragma once

#include "choices.h"
#include "tokendraw/c_api.h"

namespace fuzz {

/// Whether a call went through. No failure but a refusal is allowed.
inline bool accepted(td_result result) {
  if (result != TD_OK && result != TD_ERROR_INVALID_ARGUMENT) std::puts(td_last_error());
  check(result == TD_OK || result == TD_ERROR_INVALID_ARGUMENT);
  return result == TD_OK;
}

}  // namespace fuzz
