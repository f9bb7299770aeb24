// Ways to find a token's place in the order without a sort.
#pragma once

#include "kernels/draw/order.h"

namespace tokendraw::kernels::cuda {

/// Bins that widen with the distance from a top: 2^`kBits` to each doubling of 1 + distance * gain.
template <int kBits>
struct DistanceBins {
  static constexpr int kShift = 23 - kBits;
  float top;
  float gain;

  TD_SHARED uint32_t of(float value, uint32_t last) const {
    return smaller((bitsOf(fmaf(top - value, gain, 1.0F)) - bitsOf(1.0F)) >> kShift, last);
  }

  TD_SHARED float edgeOf(int bin) const {
    return top - (floatFromBits(bitsOf(1.0F) + (bin << kShift)) - 1) * (1 / gain);
  }
};

/// How many of a list's ranks come before `own`, among every `step`-th from `first` on.
template <int kUnroll = 8>
TD_SHARED int countBefore(Rank own, const Rank* list, int count, int first = 0, int step = 1) {
  int before = 0;
#pragma unroll kUnroll
  for (int i = first; i < count; i += step) before += list[i] > own ? 1 : 0;
  return before;
}

}  // namespace tokendraw::kernels::cuda
