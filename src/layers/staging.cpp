#include "layers/staging.h"

#include <algorithm>
#include <cstring>

#include "utils/check.h"

namespace tokendraw {
namespace {

constexpr size_t kLeastChunkBytes = size_t{1} << 20;
constexpr size_t kAlignment = 16;

}  // namespace

Staging::Staging(Device device, Allocator& host_allocator, size_t largest)
    : device_(device),
      allocator_(host_allocator),
      chunk_bytes_(std::max(largest, kLeastChunkBytes)) {
  if (device == Device::kCpu) return;
  // Two, so that one fills while the GPU reads the other.
  for (int i = 0; i < 2; ++i) {
    chunks_.push_back(
        {Buffer(allocator_, DataType::kUint8, {static_cast<int64_t>(chunk_bytes_)}), {}});
  }
}

void Staging::upload(void* to, std::span<const std::byte> bytes, Stream stream) {
  const Shape shape{static_cast<int64_t>(bytes.size())};
  lend(bytes, stream, [&](const std::byte* from) {
    copy({placeOf(device_), DataType::kUint8, shape, to},
         {Place::kHost, DataType::kUint8, shape, from}, stream);
  });
}

const std::byte* Staging::stage(std::span<const std::byte> bytes, Stream stream) {
  require(!gpu::isCapturing(stream),
          "a call that uploads host data cannot be captured in a graph: make it between replays");
  if (used_ + bytes.size() > chunks_[current_].memory.tensor().bytes()) startChunk(bytes.size());
  std::byte* staged = static_cast<std::byte*>(chunks_[current_].memory.tensor().raw()) + used_;
  std::memcpy(staged, bytes.data(), bytes.size());
  used_ += (bytes.size() + kAlignment - 1) / kAlignment * kAlignment;
  return staged;
}

void Staging::startChunk(size_t least) {
  const auto reusable = std::ranges::find_if(chunks_, [&](const Chunk& chunk) {
    return chunk.memory.tensor().bytes() >= least && chunk.consumed.reached();
  });
  const auto next = static_cast<size_t>(reusable - chunks_.begin());
  if (next == chunks_.size()) {
    const auto bytes = static_cast<int64_t>(std::max(least, chunk_bytes_));
    chunks_.push_back({Buffer(allocator_, DataType::kUint8, {bytes}), {}});
  }
  current_ = next;
  used_ = 0;
}

}  // namespace tokendraw
