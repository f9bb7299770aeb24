#pragma once

#include <memory>
#include <vector>

#include "kernels/draw/cpu/draw.h"
#include "tokendraw/memory.h"
#include "utils/check.h"
#include "utils/gpu.h"

namespace tokendraw {

/// The caller's allocator, or else a built-in one.
class AllocatorChoice {
 public:
  AllocatorChoice(const char* field, Allocator* given, Place place)
      : built_in_(place), chosen_(given != nullptr ? *given : built_in_) {
    // Pinned memory serves wherever host memory does.
    const bool fits =
        chosen_.place() == place || (place == Place::kHost && chosen_.place() == Place::kPinned);
    require(fits, field, " must hand out ", nameOf(place), " memory, not ",
            nameOf(chosen_.place()));
  }

  Allocator& operator*() const { return chosen_; }

 private:
  Allocator built_in_;
  Allocator& chosen_;
};

constexpr Place hostPlaceOf(Device device) {
  return device == Device::kCuda ? Place::kPinned : Place::kHost;
}

/// Copies of structs in a back end's memory. It waits for the stream.
template <class T>
std::vector<T> download(Device device, const T* from, int64_t count, Stream stream) {
  std::vector<T> values(count);
  const Shape bytes{count, sizeof(T)};
  synchronize(device, stream);
  copy({Place::kHost, DataType::kUint8, bytes, values.data()},
       {placeOf(device), DataType::kUint8, bytes, from}, stream);
  return values;
}

/// Runs a job of kernels/draw/plan.h. The CPU needs a thread limit and scratch; CUDA needs neither.
template <class Job>
void drawOn(Device device, const Job& job, int32_t threads, std::byte* scratch, Stream stream) {
  if (job.logits.rows == 0) return;
  if (device == Device::kCpu) {
    kernels::cpu::drawOnCpu(job, threads, scratch);
  } else if constexpr (gpu::kBuilt) {
    launch(job, stream);
  } else {
    gpu::refuseAbsent();
  }
}

/// Calls `task.run(i)` for each i below `count`.
template <class Task>
void runOn(Device device, const Task& task, int32_t count, Stream stream) {
  if (device == Device::kCpu || count == 0) {
    for (int32_t i = 0; i < count; ++i) task.template run<kernels::OneWorker>(i);
  } else if constexpr (gpu::kBuilt) {
    launch(task, count, stream);
  } else {
    gpu::refuseAbsent();
  }
}

/// Runs a decoder's jobs and tasks on its device.
class Backend {
 public:
  Backend(Device device, int32_t vocab_size, int32_t threads, Allocator& allocator)
      : device_(device), threads_(kernels::cpu::threadLimit(threads)) {
    if (device == Device::kCuda) return;
    const auto bytes = static_cast<int64_t>(kernels::cpu::Row::scratchBytes(vocab_size));
    scratch_ = Buffer(allocator, DataType::kUint8, {threads_, bytes});
  }

  Device device() const { return device_; }

  template <class Job>
  void draw(const Job& job, Stream stream) const {
    drawOn(device_, job, threads_, static_cast<std::byte*>(scratch_.tensor().raw()), stream);
  }

  template <class Task>
  void run(const Task& task, int32_t count, Stream stream) const {
    runOn(device_, task, count, stream);
  }

  /// Waits for the whole device, since replayed graphs may use the state on any stream.
  void drain() const noexcept {
    if (device_ == Device::kCuda) gpu::drain();
  }

 private:
  Device device_;
  int32_t threads_;
  Buffer scratch_;
};

}  // namespace tokendraw
