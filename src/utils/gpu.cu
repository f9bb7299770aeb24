#include "utils/gpu.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "utils/cuda_check.h"

namespace tokendraw {

bool cudaAvailable() {
  int device = 0;
  int major = 0;
  if (cudaGetDevice(&device) != cudaSuccess ||
      cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device) != cudaSuccess) {
    cudaGetLastError();
    return false;
  }
  return major >= 8;
}

namespace gpu {
namespace {

template <class Word>
__global__ void fillWords(Word* to, Word value, size_t count) {
  const size_t stride = size_t{gridDim.x} * blockDim.x;
  for (size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += stride) {
    to[i] = value;
  }
}

template <class Word>
void launchFill(void* to, const void* value, size_t count, Stream stream) {
  constexpr size_t kThreads = 256;
  constexpr size_t kMaxBlocks = 4096;
  Word word;
  std::memcpy(&word, value, sizeof word);
  const size_t blocks = std::min((count + kThreads - 1) / kThreads, kMaxBlocks);
  fillWords<<<blocks, kThreads, 0, stream>>>(static_cast<Word*>(to), word, count);
  check(cudaGetLastError(), "filling a tensor");
}

}  // namespace

void* allocate(Place place, size_t bytes, Stream stream) {
  void* block = nullptr;
  const cudaError_t result = place == Place::kPinned ? cudaMallocHost(&block, bytes)
                                                     : cudaMallocAsync(&block, bytes, stream);
  if (result == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return nullptr;
  }
  check(result, "allocating memory");
  return block;
}

void release(Place place, void* block, Stream stream) noexcept {
  const cudaError_t result =
      place == Place::kPinned ? cudaFreeHost(block) : cudaFreeAsync(block, stream);
  if (result != cudaSuccess) cudaGetLastError();  // The context is gone, and the block with it.
}

void copy(void* to, const void* from, size_t bytes, Stream stream) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "copying memory");
}

void fill(void* to, const void* value, size_t size, size_t count, Stream stream) {
  switch (size) {
    case 1: return launchFill<uint8_t>(to, value, count, stream);
    case 2: return launchFill<uint16_t>(to, value, count, stream);
    case 4: return launchFill<uint32_t>(to, value, count, stream);
    default: return launchFill<uint64_t>(to, value, count, stream);
  }
}

void synchronize(Stream stream) { check(cudaStreamSynchronize(stream), "waiting for a stream"); }

void drain() noexcept {
  if (cudaDeviceSynchronize() != cudaSuccess) cudaGetLastError();
}

bool isCapturing(Stream stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream, &status), "asking whether a stream is captured");
  return status != cudaStreamCaptureStatusNone;
}

Event::Event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "creating an event");
  event_.reset(event, cudaEventDestroy);
}

void Event::record(Stream stream) {
  check(cudaEventRecord(event_.get(), stream), "recording an event");
}

bool Event::reached() const {
  const cudaError_t result = cudaEventQuery(event_.get());
  if (result == cudaErrorNotReady) return false;
  check(result, "querying an event");
  return true;
}

void Event::wait() const { check(cudaEventSynchronize(event_.get()), "waiting for an event"); }

}  // namespace gpu
}  // namespace tokendraw
