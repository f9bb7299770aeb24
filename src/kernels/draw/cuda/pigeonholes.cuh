// How blocks that share no cluster hand eight bytes to one another, in a call that has no scratch.
//
// All launches use one table. A letter carries an address that no other running launch has, and is
// only ever swapped, so none is lost or taken twice. Launches that meet at a hole just take turns.
// A block that waits for letters must come before their senders in the grid: it then runs no later.
#pragma once

#include "kernels/hopper.cuh"

namespace tokendraw::kernels::cuda {

class Pigeonhole {
 public:
  /// Other kernels will have pushed the hole out of the cache.
  TD_SHARED void prefetch() const { asm volatile("prefetch.global.L2 [%0];" ::"l"(this)); }

  TD_SHARED void post(const void* address, uint64_t content) {
    swapUntil(nullptr, {address, content});
  }

  TD_SHARED uint64_t collect(const void* address) { return swapUntil(address, {}); }

 private:
  struct alignas(16) Letter {
    const void* address;  ///< Null if there is no letter.
    uint64_t content;
  };

  /// A letter for somebody else goes back with the next swap. Only Hopper swaps 16 bytes at once.
  TD_SHARED uint64_t swapUntil([[maybe_unused]] const void* address, Letter held) {
    TD_HOPPER(do held = atomicExch(&letter_, held); while (held.address != address);)
    return held.content;
  }

  [[maybe_unused]] Letter letter_;
};

inline constexpr int kPigeonholes = 256;
static __device__ Pigeonhole pigeonholes[kPigeonholes];

}  // namespace tokendraw::kernels::cuda
