#include "tokendraw/memory.h"

#include <cstring>
#include <new>
#include <string>
#include <utility>

#include "utils/check.h"
#include "utils/gpu.h"

namespace tokendraw {
namespace {

constexpr std::align_val_t kHostAlignment{64};

Allocator::AllocateFunction builtInAllocate(Place place) {
  return [place](size_t bytes, Stream stream) {
    return place == Place::kHost ? ::operator new(bytes, kHostAlignment, std::nothrow)
                                 : gpu::allocate(place, bytes, stream);
  };
}

Allocator::FreeFunction builtInFree(Place place) {
  return [place](void* block, size_t, Stream stream) {
    if (place == Place::kHost) {
      ::operator delete(block, kHostAlignment);
    } else {
      gpu::release(place, block, stream);
    }
  };
}

}  // namespace

void synchronize(Device device, Stream stream) {
  if (device == Device::kCuda) gpu::synchronize(stream);
}

Allocator::Allocator(Place place) : Allocator(place, builtInAllocate(place), builtInFree(place)) {}

Allocator::Allocator(Place place, AllocateFunction allocate, FreeFunction free)
    : place_(place), allocate_(std::move(allocate)), free_(std::move(free)) {
  require(allocate_ && free_, "an allocator needs both an allocate and a free function");
}

Allocator::~Allocator() {
  for (const auto& [block, loan] : loans_) free_(block, loan.bytes, loan.stream);
}

void* Allocator::allocate(size_t bytes, Stream stream, bool zeroed) {
  if (bytes == 0) return nullptr;
  void* block = allocate_(bytes, stream);
  if (block == nullptr) {
    throw Error(ErrorCode::kOutOfMemory, std::string("out of ") + nameOf(place_) + " memory for " +
                                             std::to_string(bytes) + " bytes");
  }
  try {
    if (zeroed) {
      fill(Tensor(place_, DataType::kUint8, {static_cast<int64_t>(bytes)}, block), uint8_t{0},
           stream);
    }
    const std::scoped_lock lock(mutex_);
    loans_.emplace(block, Loan{bytes, stream});
  } catch (...) {
    free_(block, bytes, stream);
    throw;
  }
  return block;
}

void Allocator::deallocate(void* block, Stream stream) noexcept {
  std::unique_lock lock(mutex_);
  const auto loan = loans_.extract(block);
  lock.unlock();
  if (loan) free_(block, loan.mapped().bytes, stream);
}

size_t Allocator::bytesInUse() const {
  const std::scoped_lock lock(mutex_);
  size_t total = 0;
  for (const auto& [block, loan] : loans_) total += loan.bytes;
  return total;
}

Buffer::Buffer(Allocator& allocator, DataType type, const Shape& shape, Stream stream, bool zeroed)
    : tensor_(allocator.place(), type, shape,
              allocator.allocate(shape.elements() * sizeOf(type), stream, zeroed)),
      allocator_(&allocator),
      stream_(stream) {}

Buffer::Buffer(Buffer&& other) noexcept { *this = std::move(other); }

Buffer& Buffer::operator=(Buffer&& other) noexcept {
  if (this == &other) return *this;
  if (tensor_) allocator_->deallocate(tensor_.raw(), stream_);
  tensor_ = std::exchange(other.tensor_, {});
  allocator_ = other.allocator_;
  stream_ = other.stream_;
  return *this;
}

Buffer::~Buffer() {
  if (tensor_) allocator_->deallocate(tensor_.raw(), stream_);
}

void copy(const Tensor& to, const Tensor& from, Stream stream) {
  if (to.elements() != from.elements() || (to && to.type() != from.type())) {
    refuse("cannot copy ", from.toString(), " to ", to.toString());
  }
  if (to.elements() == 0) return;
  if (to.place() == Place::kDevice || from.place() == Place::kDevice) {
    gpu::copy(to.raw(), from.raw(), to.bytes(), stream);
  } else {
    std::memmove(to.raw(), from.raw(), to.bytes());
  }
}

void fill(const Tensor& to, const Tensor& value, Stream stream) {
  if (to.elements() == 0) return;
  if (to.type() != value.type() || value.elements() != 1 || value.place() == Place::kDevice) {
    refuse("cannot fill ", to.toString(), " with ", value.toString());
  }
  const size_t size = value.bytes();
  if (to.place() == Place::kDevice) {
    gpu::fill(to.raw(), value.raw(), size, to.elements(), stream);
    return;
  }
  auto* bytes = static_cast<std::byte*>(to.raw());
  const size_t total = to.bytes();
  std::memmove(bytes, value.raw(), size);
  for (size_t done = size; done < total; done *= 2) {
    std::memcpy(bytes + done, bytes, std::min(done, total - done));
  }
}

Buffer clone(const Tensor& from, Allocator& allocator, Stream stream) {
  if (!from) return {};
  Buffer buffer(allocator, from.type(), from.shape(), stream);
  copy(buffer.tensor(), from, stream);
  return buffer;
}

}  // namespace tokendraw
