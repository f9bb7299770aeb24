#pragma once

#include <cuda_runtime_api.h>

#include <string>

#include "tokendraw/error.h"

namespace tokendraw::gpu {

inline void check(cudaError_t result, const char* doing) {
  if (result == cudaSuccess) return;
  cudaGetLastError();  // Reported here, so the host's next check must not find it again.
  throw Error(ErrorCode::kCuda,
              std::string("CUDA failed while ") + doing + ": " + cudaGetErrorString(result));
}

}  // namespace tokendraw::gpu
