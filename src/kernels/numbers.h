// Reading numbers whose type is known only at run time.
#pragma once

#include "kernels/portable.h"
#include "tokendraw/tensor.h"

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

namespace tokendraw::kernels {

TD_SHARED float widen(float x) { return x; }

TD_SHARED float widen(Bf16 x) { return floatFromBits(uint32_t{x.bits} << 16); }

TD_SHARED float widen(Fp16 x) {
#ifdef __CUDACC__
  return __half2float(__ushort_as_half(x.bits));
#else
  const uint32_t magnitude = x.bits & 0x7fffU;
  const uint32_t rebiased = (magnitude << 13) + ((magnitude >= 0x7c00U ? 224U : 112U) << 23);
  const float value =
      magnitude < 0x400U ? static_cast<float>(magnitude) * 0x1p-24F : floatFromBits(rebiased);
  return (x.bits & 0x8000U) != 0 ? -value : value;
#endif
}

/// The bits of -inf.
constexpr uint32_t maskedBits(DataType type) {
  return type == DataType::kFp32 ? 0xff800000 : type == DataType::kBf16 ? 0xff80 : 0xfc00;
}

/// An array of fp32, fp16 or bf16.
struct Floats {
  const void* data = nullptr;
  DataType type = DataType::kFp32;

  TD_SHARED float operator[](int64_t i) const {
    if (type == DataType::kFp32) return static_cast<const float*>(data)[i];
    return type == DataType::kBf16 ? widen(static_cast<const Bf16*>(data)[i])
                                   : widen(static_cast<const Fp16*>(data)[i]);
  }

  TD_SHARED Floats operator+(int64_t offset) const {
    return {static_cast<const char*>(data) + offset * (type == DataType::kFp32 ? 4 : 2), type};
  }
};

/// One value for all rows, or an array of fp32, fp64 or 32- or 64-bit integers.
template <class T>
struct Column {
  T all = {};
  const void* each = nullptr;
  DataType type = DataType::kFp32;

  TD_SHARED bool wide() const { return type == DataType::kInt64 || type == DataType::kUint64; }

  /// A load that nothing waits for before `fromBits`.
  TD_SHARED uint64_t bitsAt(int64_t row) const {
    if (each == nullptr) return 0;
    return wide() ? static_cast<const uint64_t*>(each)[row]
                  : static_cast<const uint32_t*>(each)[row];
  }

  /// The value of an integer whose bytes are the first of `bits`.
  TD_SHARED T fromBits(uint64_t bits) const {
    const auto word = static_cast<uint32_t>(bits);
    const int64_t widened = type == DataType::kInt32 ? int64_t{static_cast<int32_t>(word)} : word;
    return each == nullptr ? all : static_cast<T>(wide() ? bits : widened);
  }

  TD_SHARED T operator[](int64_t row) const {
    if (each == nullptr) return all;
    if constexpr (std::is_floating_point_v<T>) {
      return type == DataType::kFp32 ? static_cast<const float*>(each)[row]
                                     : static_cast<T>(static_cast<const double*>(each)[row]);
    } else {
      return fromBits(bitsAt(row));
    }
  }
};

}  // namespace tokendraw::kernels
