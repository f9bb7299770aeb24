#pragma once

struct CUstream_st;

namespace tokendraw {

/// A `cudaStream_t`. The CPU back end ignores it and finishes each call before returning.
using Stream = CUstream_st*;

/// A back end. `kCuda` means the calling thread's current CUDA device.
enum class Device { kCpu, kCuda };

/// Where memory lies. Pinned memory is host memory that the GPU can reach too.
enum class Place { kHost, kPinned, kDevice };

/// The place of a back end's own memory.
constexpr Place placeOf(Device device) {
  return device == Device::kCuda ? Place::kDevice : Place::kHost;
}

/// Whether this build has CUDA and the machine a GPU that it supports.
bool cudaAvailable();

/// Waits for the work enqueued on `stream`. Does nothing for the CPU.
void synchronize(Device device, Stream stream = nullptr);

}  // namespace tokendraw
