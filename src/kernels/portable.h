// What the rules that both back ends compile are built from.
#pragma once

#include <atomic>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#ifdef __CUDACC__
#define TD_SHARED __device__ __forceinline__
#define TD_SHARED_RARE inline __device__ __noinline__
/// For a task's local variable that all its workers share.
#define TD_COMMON __shared__
/// A `for` that is not unrolled. A row's whole path must fit the GPU's instruction cache.
#define TD_FOR _Pragma("unroll 1") for
#else
// Always inlined, so that a rule is compiled for the instruction set of the loop around it.
#define TD_SHARED __attribute__((always_inline)) inline
#define TD_SHARED_RARE inline
#define TD_COMMON
#define TD_FOR for
#endif

namespace tokendraw::kernels {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kLargestFloat = std::numeric_limits<float>::max();
inline constexpr float kNotANumber = std::numeric_limits<float>::quiet_NaN();
inline constexpr int32_t kLargestInt = std::numeric_limits<int32_t>::max();

template <class T>
constexpr T larger(T a, T b) {
  return a > b ? a : b;
}

template <class T>
constexpr T smaller(T a, T b) {
  return a < b ? a : b;
}

/// For a count that is not negative.
constexpr int32_t divideUp(int32_t count, uint32_t size) {
  return static_cast<int32_t>((count + size - 1) / size);
}

#ifdef __CUDACC__

TD_SHARED uint32_t bitsOf(float x) { return __float_as_uint(x); }
TD_SHARED uint64_t bitsOf(double x) { return __double_as_longlong(x); }
TD_SHARED float floatFromBits(uint32_t bits) { return __uint_as_float(bits); }
TD_SHARED double doubleFromBits(uint64_t bits) {
  return __longlong_as_double(static_cast<int64_t>(bits));
}
TD_SHARED int32_t highestBit(uint32_t bits) { return 31 - __clz(static_cast<int>(bits)); }
TD_SHARED uint64_t wideProduct(uint32_t a, uint32_t b) {
  uint64_t product;
  asm("mul.wide.u32 %0, %1, %2;" : "=l"(product) : "r"(a), "r"(b));
  return product;
}
TD_SHARED float atLeast(float x, float least) { return fmaxf(x, least); }
TD_SHARED uint32_t nearestUint32(float x) { return __float2uint_rn(x); }
TD_SHARED uint64_t nearestUint64(float x) { return __float2ull_rn(x); }

/// For screening only: the back ends differ in the last bits.
TD_SHARED float roughLog2(float x) {
  float result;
  asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

TD_SHARED float roughReciprocal(float x) {
  float result;
  asm("rcp.approx.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

/// Tells the compiler that an address lies in the memory that the workers share.
TD_SHARED void assumeCommon([[maybe_unused]] const void* address) {
#ifdef __CUDA_ARCH__
  __builtin_assume(__isShared(address));
#endif
}

// Updates to words that several workers share.
TD_SHARED uint32_t compareAndSwap(uint32_t* word, uint32_t expected, uint32_t desired) {
  return atomicCAS(word, expected, desired);
}
TD_SHARED void addTo(uint32_t* word, uint32_t amount) { atomicAdd(word, amount); }
TD_SHARED void setBits(uint32_t* word, uint32_t bits) { atomicOr(word, bits); }
TD_SHARED void clearBits(uint32_t* word, uint32_t bits) { atomicAnd(word, ~bits); }

#else

TD_SHARED uint32_t bitsOf(float x) { return std::bit_cast<uint32_t>(x); }
TD_SHARED uint64_t bitsOf(double x) { return std::bit_cast<uint64_t>(x); }
TD_SHARED float floatFromBits(uint32_t bits) { return std::bit_cast<float>(bits); }
TD_SHARED double doubleFromBits(uint64_t bits) { return std::bit_cast<double>(bits); }
TD_SHARED int32_t highestBit(uint32_t bits) { return 31 - std::countl_zero(bits); }
TD_SHARED uint64_t wideProduct(uint32_t a, uint32_t b) { return uint64_t{a} * b; }
TD_SHARED float atLeast(float x, float least) { return larger(x, least); }
TD_SHARED uint32_t nearestUint32(float x) { return static_cast<int32_t>(std::nearbyint(x)); }
TD_SHARED uint64_t nearestUint64(float x) { return static_cast<int64_t>(std::nearbyint(x)); }
TD_SHARED float roughReciprocal(float x) { return 1 / x; }
TD_SHARED void assumeCommon(const void* /*address*/) {}

TD_SHARED uint32_t compareAndSwap(uint32_t* word, uint32_t expected, uint32_t desired) {
  const uint32_t found = *word;
  if (found == expected) *word = desired;
  return found;
}
TD_SHARED void addTo(uint32_t* word, uint32_t amount) { *word += amount; }
TD_SHARED void setBits(uint32_t* word, uint32_t bits) { *word |= bits; }
TD_SHARED void clearBits(uint32_t* word, uint32_t bits) { *word &= ~bits; }

#endif

/// Shared code divides a row's work among "workers": a thread block on CUDA, this on the CPU.
struct OneWorker {
  /// The first workers, as many as can keep in step at little cost.
  using Few = OneWorker;

  static constexpr int32_t index() { return 0; }
  static constexpr int32_t count() { return 1; }
  static constexpr void sync() {}
  static constexpr bool any(bool condition) { return condition; }
  static constexpr int32_t least(int32_t value) { return value; }
  static constexpr uint64_t largest(uint64_t value) { return value; }
  static constexpr uint64_t fromFirst(uint64_t value) { return value; }
  template <class T>
  static constexpr T sum(T value) {
    return value;
  }
  /// The sum over the workers before this one.
  template <class T>
  static constexpr T sumBefore(T /*value*/) {
    return 0;
  }

#ifndef __CUDACC__
  /// Whether this row is the last of `rows` to come here. That one sees all that the others wrote
  /// before, and leaves the counter at 0.
  static bool arriveLast(uint32_t* counter, int32_t rows) {
    const std::atomic_ref<uint32_t> arrived(*counter);
    if (arrived.fetch_add(1) + 1 != static_cast<uint32_t>(rows)) return false;
    arrived = 0;
    return true;
  }
#endif
};

}  // namespace tokendraw::kernels
