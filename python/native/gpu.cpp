#include "gpu.h"

#if TOKENDRAW_CUDA
#include <cuda_runtime_api.h>
#endif

#include <string>

#include "tokendraw/error.h"

namespace tokendraw::python {

#if TOKENDRAW_CUDA

namespace {

void check(cudaError_t result, const std::string& doing) {
  if (result == cudaSuccess) return;
  cudaGetLastError();
  const ErrorCode code = result == cudaErrorMemoryAllocation ? ErrorCode::kOutOfMemory
                         : result == cudaErrorInvalidDevice  ? ErrorCode::kInvalidArgument
                                                             : ErrorCode::kCuda;
  throw Error(code, doing + ": " + cudaGetErrorString(result));
}

}  // namespace

int currentGpu() {
  int gpu = 0;
  check(cudaGetDevice(&gpu), "finding a GPU");
  return gpu;
}

bool isCapturing(Stream stream) {
  cudaStreamCaptureStatus status{};
  check(cudaStreamIsCapturing(stream, &status), "inspecting the stream");
  return status != cudaStreamCaptureStatusNone;
}

std::shared_ptr<void> allocateOnGpu(size_t bytes) {
  void* block = nullptr;
  check(cudaMalloc(&block, bytes), "allocating GPU memory");
  return {block, cudaFree};
}

GpuScope::GpuScope(int gpu) {
  if (gpu == kNoGpu) return;
  const int current = currentGpu();
  if (current == gpu) return;
  check(cudaSetDevice(gpu), "selecting device cuda:" + std::to_string(gpu));
  previous_ = current;
}

GpuScope::~GpuScope() {
  if (previous_ != kNoGpu) cudaSetDevice(previous_);
}

void StreamOrder::mark(Stream stream) {
  if (isCapturing(stream)) return;
  if (!mark_) {
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "creating an event");
    mark_.reset(event, cudaEventDestroy);
  }
  check(cudaEventRecord(mark_.get(), stream), "marking a stream");
}

void StreamOrder::awaitMark(Stream stream) const {
  if (mark_ && !isCapturing(stream))
    check(cudaStreamWaitEvent(stream, mark_.get()), "ordering streams");
}

#else

namespace {

[[noreturn]] void refuseGpu() {
  throw Error(ErrorCode::kCuda, "tokendraw was built without CUDA: reinstall it with nvcc on PATH");
}

}  // namespace

int currentGpu() { refuseGpu(); }
bool isCapturing(Stream) { refuseGpu(); }
std::shared_ptr<void> allocateOnGpu(size_t) { refuseGpu(); }

GpuScope::GpuScope(int gpu) : previous_(gpu) {
  if (previous_ != kNoGpu) refuseGpu();
}

GpuScope::~GpuScope() = default;

void StreamOrder::mark(Stream) { refuseGpu(); }
void StreamOrder::awaitMark(Stream) const { refuseGpu(); }

#endif

}  // namespace tokendraw::python
