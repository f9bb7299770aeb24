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

/// The same in fp32, within 1e-7 and a rounding. It is several times quicker.
TD_SHARED float naturalLog(float x) {
  constexpr uint32_t kSqrtHalfBits = 0x3f3504f3;
  const int32_t exponent = static_cast<int32_t>(bitsOf(x) - kSqrtHalfBits) >> 23;
  const float f = floatFromBits(bitsOf(x) - (static_cast<uint32_t>(exponent) << 23)) - 1;

  // A least-squares fit of (ln(1 + f) - f) / f^2.
  float series = -0x1.8e9ba2p-4F;
  series = fmaf(series, f, 0x1.4c9744p-3F);
  series = fmaf(series, f, -0x1.64216ep-3F);
  series = fmaf(series, f, 0x1.979c9cp-3F);
  series = fmaf(series, f, -0x1.ff1d50p-3F);
  series = fmaf(series, f, 0x1.5558fep-2F);
  series = fmaf(series, f, -0x1.0000ecp-1F);
  return fmaf(static_cast<float>(exponent), static_cast<float>(kLn2), fmaf(series * f, f, f));
}

#ifndef __CUDACC__
/// For screening, of a positive, normal x. A library call would keep the CPU's loops scalar.
TD_SHARED float roughLog2(float x) { return naturalLog(x) * static_cast<float>(1 / kLn2); }
#endif

/// e^x for |x| < 700, also from IEEE operations alone.
TD_SHARED double naturalExp(double x) {
  // Adding this leaves round(x / ln 2) in the low bits.
  constexpr double kRounder = 0x1.8p52;
  const double rounded = x * (1 / kLn2) + kRounder;
  const double rest = x - (rounded - kRounder) * kLn2;
  double series = 1;
  for (int n = 12; n >= 1; --n) series = 1 + series * rest * (1.0 / n);
  return doubleFromBits(bitsOf(series) + (bitsOf(rounded) << 52));
}

}  // namespace tokendraw::kernels
