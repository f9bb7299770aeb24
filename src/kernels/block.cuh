// What the threads of one block compute together.
#pragma once

#include <type_traits>

#include "kernels/portable.h"

namespace tokendraw::kernels::cuda {

inline constexpr int kLanes = 32;
/// Every warp repeats a row's control flow, so more warps would slow it; they would also halve the
/// registers of each.
inline constexpr int kThreads = 256;
inline constexpr int kWarps = kThreads / kLanes;
/// The kernels that give each tile a warp have blocks of any size up to this.
inline constexpr int kMostWarps = kLanes;
inline constexpr int kMostThreads = kMostWarps * kLanes;
inline constexpr uint32_t kAllLanes = ~0U;

TD_SHARED int blockSize() { return static_cast<int>(blockDim.x); }
TD_SHARED int threadIndex() { return static_cast<int>(threadIdx.x); }
TD_SHARED int laneIndex() { return static_cast<int>(threadIdx.x % kLanes); }
TD_SHARED int warpIndex() { return static_cast<int>(threadIdx.x / kLanes); }

/// As `atomicAdd`, without the scan over the lanes that the compiler builds around that.
TD_SHARED int addInShared(int& counter, int amount) {
  int before;
  asm volatile("atom.shared.add.u32 %0, [%1], %2;"
               : "=r"(before)
               : "r"(static_cast<uint32_t>(__cvta_generic_to_shared(&counter))), "r"(amount));
  return before;
}

struct WarpMax {
  TD_SHARED uint32_t operator()(uint32_t value) const {
    return __reduce_max_sync(kAllLanes, value);
  }
  TD_SHARED uint64_t operator()(uint64_t value) const {
    const auto own_high = static_cast<uint32_t>(value >> 32);
    const uint32_t high = (*this)(own_high);
    return uint64_t{high} << 32 | (*this)(own_high == high ? static_cast<uint32_t>(value) : 0U);
  }
};

struct WarpSum {
  TD_SHARED uint32_t operator()(uint32_t value) const {
    return __reduce_add_sync(kAllLanes, value);
  }
  /// In three parts, none of whose sums overflows.
  TD_SHARED uint64_t operator()(uint64_t value) const {
    constexpr uint32_t kPart = (1U << 24) - 1;
    const uint64_t low = (*this)(static_cast<uint32_t>(value) & kPart);
    const uint64_t middle = (*this)(static_cast<uint32_t>(value >> 24) & kPart);
    const uint64_t high = (*this)(static_cast<uint32_t>(value >> 48));
    return low + (middle << 24) + (high << 48);
  }
};

/// Gives lane w the `value` of warp w's last lane, and the lanes beyond the last warp 0.
/// The block must meet a barrier before `by_warp` is used again.
template <class T>
TD_SHARED T shareAmongWarps(T value, T (&by_warp)[kMostWarps]) {
  if (laneIndex() == kLanes - 1) by_warp[warpIndex()] = value;
  __syncthreads();
  return laneIndex() * kLanes < blockSize() ? by_warp[laneIndex()] : 0;
}

template <class T>
TD_SHARED T acrossWarps(T value) {
  __shared__ T by_warp[kMostWarps];
  value = shareAmongWarps(value, by_warp);
  __syncthreads();
  return value;
}

template <class T>
TD_SHARED T blockMax(T value) {
  return WarpMax{}(acrossWarps(WarpMax{}(value)));
}

template <class T>
TD_SHARED T blockSum(T value) {
  return WarpSum{}(acrossWarps(WarpSum{}(value)));
}

template <class T>
struct Prefix {
  T before;  ///< The sum over lower threads.
  T total;
};

/// The sum over this lane and the lower ones.
template <class T>
TD_SHARED T warpPrefix(T value) {
#pragma unroll
  for (int step = 1; step < kLanes; step *= 2) {
    const T lower = __shfl_up_sync(kAllLanes, value, step);
    if (laneIndex() >= step) value += lower;
  }
  return value;
}

template <class T>
TD_SHARED Prefix<T> blockPrefix(T value) {
  const T through = warpPrefix(value);
  const T warp_total = acrossWarps(through);
  const T earlier_warps = WarpSum{}(laneIndex() < warpIndex() ? warp_total : 0);
  return {earlier_warps + through - value, WarpSum{}(warp_total)};
}

/// The threads of a block's first warp, as the workers of shared code.
struct WarpWorkers {
  TD_SHARED static int32_t index() { return threadIndex(); }
  static constexpr int32_t count() { return kLanes; }
  TD_SHARED static void sync() { __syncwarp(); }
  TD_SHARED static uint64_t largest(uint64_t value) { return WarpMax{}(value); }
};

/// Likewise all threads of a block.
struct BlockWorkers {
  using Few = WarpWorkers;

  TD_SHARED static int32_t index() { return threadIndex(); }
  static constexpr int32_t count() { return kThreads; }
  TD_SHARED static void sync() { __syncthreads(); }
  TD_SHARED static bool any(bool condition) { return __syncthreads_or(condition ? 1 : 0) != 0; }
  TD_SHARED static uint64_t fromFirst(uint64_t value) {
    __shared__ uint64_t shared;
    if (threadIndex() == 0) shared = value;
    __syncthreads();
    value = shared;
    __syncthreads();
    return value;
  }
  template <class T>
  TD_SHARED static T sum(T value) {
    return static_cast<T>(blockSum(static_cast<std::make_unsigned_t<T>>(value)));
  }
  template <class T>
  TD_SHARED static T sumBefore(T value) {
    return blockPrefix(value).before;
  }
  TD_SHARED static int32_t least(int32_t value) {
    constexpr auto kReverse = static_cast<uint32_t>(kLargestInt);
    return static_cast<int32_t>(blockMax(static_cast<uint32_t>(value) ^ kReverse) ^ kReverse);
  }
  TD_SHARED static bool arriveLast(uint32_t* counter, int32_t rows) {
    __syncthreads();
    const auto last = static_cast<uint32_t>(rows - 1);
    uint32_t earlier = ~last;
    if (threadIndex() == 0) {
      asm volatile("atom.acq_rel.gpu.inc.u32 %0, [%1], %2;"
                   : "=r"(earlier)
                   : "l"(counter), "r"(last)
                   : "memory");
    }
    return any(earlier == last);
  }
};

}  // namespace tokendraw::kernels::cuda
