#pragma once

#include "kernels/portable.h"

namespace tokendraw::kernels {

/// What the searches ask of their workers beyond the usual. This is the form for one worker.
template <class Workers>
struct Team {
  static constexpr bool leads() { return true; }
  static constexpr uint64_t fromLeader(uint64_t value) { return value; }
  static constexpr uint64_t sum(uint64_t value) { return value; }
  /// The sum over the workers before this one.
  template <class T>
  static constexpr T sumBefore(T /*value*/) {
    return 0;
  }
};

/// A worker that acts by itself, on either back end.
using Alone = Team<void>;

}  // namespace tokendraw::kernels
