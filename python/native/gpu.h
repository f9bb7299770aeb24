// What the bindings need of the CUDA runtime beyond the library.
#pragma once

#include <cstddef>
#include <memory>

#include "tokendraw/device.h"

struct CUevent_st;

namespace tokendraw::python {

/// Stands for the CPU where the index of a GPU is expected.
inline constexpr int kNoGpu = -1;

int currentGpu();
bool isCapturing(Stream stream);
/// Memory of the current GPU. Freeing it waits for all work, since any stream may be using it.
std::shared_ptr<void> allocateOnGpu(size_t bytes);

/// Makes a GPU the thread's current one for a scope. `kNoGpu` does nothing.
class GpuScope {
 public:
  explicit GpuScope(int gpu);
  GpuScope(const GpuScope&) = delete;
  GpuScope& operator=(const GpuScope&) = delete;
  ~GpuScope();

 private:
  int previous_ = kNoGpu;
};

/// Keeps work on several streams of one GPU in the order of its calls. Captures are left out.
class StreamOrder {
 public:
  void mark(Stream stream);
  /// Makes the work that follows on `stream` wait for that before the last mark.
  void awaitMark(Stream stream) const;

 private:
  std::shared_ptr<CUevent_st> mark_;
};

}  // namespace tokendraw::python
