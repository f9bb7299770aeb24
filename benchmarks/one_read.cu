#include "one_read.h"

#include <cstdint>

#include "cuda_stream.h"

namespace bench {
namespace {

constexpr int kThreads = 256;
constexpr int kLoads = 4;

__device__ uint32_t sink;

__global__ void __launch_bounds__(kThreads) readVectors(const uint4* vectors, size_t count) {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
  cudaGridDependencySynchronize();
#endif
  uint4 loaded[kLoads] = {};
  for (int i = 0; i < kLoads; ++i) {
    const size_t at = (size_t{blockIdx.x} * kLoads + i) * kThreads + threadIdx.x;
    if (at < count) loaded[i] = vectors[at];
  }
  uint32_t mixed = 0;
  for (const uint4& vector : loaded) mixed ^= vector.x ^ vector.y ^ vector.z ^ vector.w;
  if (mixed == 0x5eed5eed) sink = mixed;  // Keeps the loads alive.
}

}  // namespace

void readOnce(const tokendraw::Tensor& tensor, tokendraw::Stream stream) {
  const size_t count = tensor.bytes() / sizeof(uint4);
  const auto blocks = static_cast<unsigned>(count / kLoads / kThreads + 1);
  // It may start early, as the library's kernel does.
  cudaFuncAttributes kernel{};
  check(cudaFuncGetAttributes(&kernel, readVectors));
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{blocks, kThreads, 0,
                                  stream, &early,   kernel.ptxVersion >= 90 ? 1U : 0U};
  check(cudaLaunchKernelEx(&config, readVectors, static_cast<const uint4*>(tensor.raw()), count));
}

}  // namespace bench
