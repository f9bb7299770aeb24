#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "tokendraw/memory.h"
#include "utils/gpu.h"

namespace tokendraw {

/// Moves host data into a back end's memory without waiting for the stream. On CUDA it goes through
/// pinned chunks, and there are more of those only while the GPU lags behind.
class Staging {
 public:
  /// `largest` is the size in bytes of the largest upload expected.
  Staging(Device device, Allocator& host_allocator, size_t largest);

  void upload(void* to, std::span<const std::byte> bytes, Stream stream);

  /// Calls `use(copy)` with a copy that work which `use` enqueues on `stream` can read.
  template <class Use>
  void lend(std::span<const std::byte> bytes, Stream stream, Use use) {
    if (device_ == Device::kCpu) return use(bytes.data());
    use(stage(bytes, stream));
    chunks_[current_].consumed.record(stream);
  }

 private:
  struct Chunk {
    Buffer memory;
    gpu::Event consumed;
  };

  const std::byte* stage(std::span<const std::byte> bytes, Stream stream);
  void startChunk(size_t least);

  Device device_;
  Allocator& allocator_;
  size_t chunk_bytes_;
  std::vector<Chunk> chunks_;
  size_t current_ = 0;
  size_t used_ = 0;
};

}  // namespace tokendraw
