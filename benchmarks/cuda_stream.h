#pragma once

#include <cuda_runtime_api.h>

#include <stdexcept>

namespace bench {

inline void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(cudaGetErrorString(result));
}

/// The stream that all GPU benchmarks use.
inline cudaStream_t stream() {
  static auto* const created = [] {
    cudaStream_t fresh = nullptr;
    check(cudaStreamCreateWithFlags(&fresh, cudaStreamNonBlocking));
    return fresh;
  }();
  return created;
}

}  // namespace bench
