#pragma once

#include <cstddef>
#include <memory>

#include "tokendraw/device.h"
#include "tokendraw/error.h"

struct CUevent_st;

/// The CUDA runtime as host code needs it. In a build without CUDA these throw `ErrorCode::kCuda`.
namespace tokendraw::gpu {

/// Whether this build has CUDA. Calls into `.cu` files stand under `if constexpr (kBuilt)`.
inline constexpr bool kBuilt = TOKENDRAW_CUDA != 0;

[[noreturn]] inline void refuseAbsent() {
  throw Error(ErrorCode::kCuda, "this build of tokendraw has no CUDA back end");
}

/// Pinned or device memory, or null when there is none left.
void* allocate(Place place, size_t bytes, Stream stream);
void release(Place place, void* block, Stream stream) noexcept;
void copy(void* to, const void* from, size_t bytes, Stream stream);
/// Repeats the `size` bytes at `value` on the host `count` times.
void fill(void* to, const void* value, size_t size, size_t count, Stream stream);
void synchronize(Stream stream);
/// Waits for every stream.
void drain() noexcept;
bool isCapturing(Stream stream);

/// Marks a point in a stream. Until it is recorded it counts as reached.
class Event {
 public:
  Event();
  void record(Stream stream);
  bool reached() const;
  void wait() const;

 private:
  std::shared_ptr<CUevent_st> event_;
};

}  // namespace tokendraw::gpu
