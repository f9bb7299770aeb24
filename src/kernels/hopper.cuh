// Clusters and early launch. Before sm_90 a cluster is one block and the rest does nothing.
#pragma once

#include "kernels/block.cuh"

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
#define TD_HOPPER(...) __VA_ARGS__
#else
#define TD_HOPPER(...)
#endif

namespace tokendraw::kernels::cuda {

inline constexpr int kMaxClusterSize = 16;

inline bool builtForHopper(const cudaFuncAttributes& kernel) { return kernel.ptxVersion >= 90; }

/// Only for a kernel that is built for Hopper and calls `awaitPreviousKernel`.
inline cudaLaunchAttribute earlyStart() {
  cudaLaunchAttribute attribute{};
  attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attribute.val.programmaticStreamSerializationAllowed = 1;
  return attribute;
}

/// A kernel may start before the one ahead of it ends, and must touch no global memory until this.
TD_SHARED void awaitPreviousKernel() {
  TD_HOPPER(asm volatile("griddepcontrol.wait;" :: : "memory");)
}

TD_SHARED void letNextKernelStart() {
  TD_HOPPER(asm volatile("griddepcontrol.launch_dependents;");)
}

/// A row's blocks lie along x.
TD_SHARED int clusterSize() {
  int size = 1;
  TD_HOPPER(asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(size));)
  return size;
}

TD_SHARED int clusterRank() {
  int rank = 0;
  TD_HOPPER(asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));)
  return rank;
}

TD_SHARED int clusterIndex() {
  auto index = static_cast<int>(blockIdx.x);
  TD_HOPPER(asm("mov.u32 %0, %%clusterid.x;" : "=r"(index));)
  return index;
}

/// A barrier that also orders memory, across all threads of the cluster.
TD_SHARED void clusterSync() {
  if (clusterSize() == 1) return __syncthreads();
  TD_HOPPER(asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" :: : "memory");)
}

/// For the one block that stays: waits until the others of its cluster have left.
TD_SHARED void outliveCluster() {
  if (clusterSize() == 1) return;
  TD_HOPPER(asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" :: : "memory");)
}

/// The same shared variable in another block of the cluster.
template <class T>
TD_SHARED T& inBlock(T& variable, [[maybe_unused]] int block) {
  T* address = &variable;
  TD_HOPPER(address = static_cast<T*>(__cluster_map_shared_rank(address, block));)
  return *address;
}

/// Collects, once, what the blocks of a cluster write into this block's shared memory. It is half
/// a microsecond quicker than a cluster barrier, since no sender waits for its writes.
class Mailbox {
 public:
  /// All threads of the cluster call this, and then `awaitOpen` before they send.
  TD_SHARED void open() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    if (clusterSize() == 1) return;
    if (threadIndex() == 0) {
      asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(address(this)) : "memory");
      asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }
    asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
#endif
  }

  TD_SHARED static void awaitOpen() {
    TD_HOPPER(if (clusterSize() > 1) asm volatile("barrier.cluster.wait;" :: : "memory");)
  }

  /// Writes a variable of 4 or 16 bytes in one block.
  template <class T>
  TD_SHARED void send(T& variable, const T& value, [[maybe_unused]] int block) {
    static_assert(sizeof(T) == alignof(T) && (sizeof(T) == 4 || sizeof(T) == 16));
    if (clusterSize() == 1) {
      variable = value;
      return;
    }
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    uint32_t words[sizeof(T) / 4];
    memcpy(words, &value, sizeof words);
    const uint32_t to = remote(&variable, block);
    const uint32_t barrier = remote(this, block);
    if constexpr (sizeof(T) == 4) {
      asm volatile(
          "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];" ::"r"(
              to),
          "r"(words[0]), "r"(barrier));
    } else {
      asm volatile(
          "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, "
          "%4}, [%5];" ::"r"(to),
          "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]), "r"(barrier));
    }
#endif
  }

  /// All threads of the block wait until this many bytes have been written.
  TD_SHARED void receive([[maybe_unused]] int bytes) {
    if (clusterSize() == 1) return __syncthreads();
    TD_HOPPER(
        if (threadIndex() == 0) {
          asm volatile(
              "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address(this)),
              "r"(bytes)
              : "memory");
        }  //
        for (uint32_t done = 0; done == 0;) {
          asm volatile(
              "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0;"
              "  selp.u32 %0, 1, 0, p; }"
              : "=r"(done)
              : "r"(address(this))
              : "memory");
        })
  }

 private:
  TD_SHARED static uint32_t address(const void* shared) {
    return static_cast<uint32_t>(__cvta_generic_to_shared(shared));
  }

  TD_SHARED static uint32_t remote(const void* shared, [[maybe_unused]] int block) {
    uint32_t mapped = address(shared);
    TD_HOPPER(asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(mapped) : "r"(block));)
    return mapped;
  }

  [[maybe_unused]] uint64_t barrier_;
};

/// The threads of a cluster, as the workers of shared code.
struct ClusterWorkers {
  TD_SHARED static int32_t index() { return clusterRank() * kThreads + threadIndex(); }
  TD_SHARED static int32_t count() { return clusterSize() * kThreads; }
  TD_SHARED static void sync() { clusterSync(); }
};

}  // namespace tokendraw::kernels::cuda
