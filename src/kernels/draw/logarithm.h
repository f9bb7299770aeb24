#pragma once

#include "kernels/portable.h"

namespace tokendraw::kernels {

inline constexpr double kLn2 = 0.6931471805599453;

/// ln(x) for a positive, normal x, from IEEE operations alone so that every machine agrees.
TD_SHARED double naturalLog(double x) {
  constexpr uint64_t kSqrtHalfBits = 0x3fe6a09e667f3bcd;
  const int64_t exponent = static_cast<int64_t>(bitsOf(x) - kSqrtHalfBits) >> 52;
  const double mantissa = doubleFromBits(bitsOf(x) - (static_cast<uint64_t>(exponent) << 52));

  // ln(m) = 2 atanh(s) = 2 (s + s^3/3 + s^5/5 + ...), with |s| < 0.172.
  const double s = (mantissa - 1) / (mantissa + 1);
  const double square = s * s;
  double series = 2.0 / 19;
  for (int odd = 17; odd >= 1; odd -= 2) series = series * square + 2.0 / odd;
  return static_cast<double>(exponent) * kLn2 + s * series;
}

}  // namespace tokendraw::kernels
