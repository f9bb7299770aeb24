#pragma once

#include <cstddef>
#include <functional>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "tokendraw/device.h"
#include "tokendraw/tensor.h"

namespace tokendraw {

/// Hands out memory of one place, and frees what is left when destroyed. Threads may share it.
/// Device memory is stream-ordered: a block may be used by work enqueued after `allocate`, and is
/// given back after the work enqueued before `deallocate`.
class Allocator {
 public:
  /// Returns a block aligned to at least 16 bytes, or null when there is no memory.
  using AllocateFunction = std::function<void*(size_t bytes, Stream stream)>;
  /// Must not throw.
  using FreeFunction = std::function<void(void* block, size_t bytes, Stream stream)>;

  /// The built-in allocator of a place.
  explicit Allocator(Place place);
  /// The caller's own.
  Allocator(Place place, AllocateFunction allocate, FreeFunction free);
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;
  ~Allocator();

  Place place() const { return place_; }

  /// Throws `ErrorCode::kOutOfMemory` on failure. Zero bytes give null.
  void* allocate(size_t bytes, Stream stream = nullptr, bool zeroed = false);
  void deallocate(void* block, Stream stream = nullptr) noexcept;

  size_t bytesInUse() const;

 private:
  struct Loan {
    size_t bytes;
    Stream stream;
  };

  Place place_;
  AllocateFunction allocate_;
  FreeFunction free_;
  mutable std::mutex mutex_;
  std::unordered_map<void*, Loan> loans_;
};

/// Owns the memory of one tensor. Its allocator and its stream must outlive it.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Allocator& allocator, DataType type, const Shape& shape, Stream stream = nullptr,
         bool zeroed = false);
  Buffer(Buffer&& other) noexcept;
  Buffer& operator=(Buffer&& other) noexcept;
  ~Buffer();

  const Tensor& tensor() const { return tensor_; }
  template <class T>
  T* data() const {
    return tensor_.data<T>();
  }

 private:
  Tensor tensor_;
  Allocator* allocator_ = nullptr;
  Stream stream_ = nullptr;
};

/// Copies between tensors of one type and element count, in any places. If either is on the
/// device, the copy is enqueued on `stream`.
void copy(const Tensor& to, const Tensor& from, Stream stream = nullptr);

/// Sets every element of `to` to the one element of the host tensor `value`.
void fill(const Tensor& to, const Tensor& value, Stream stream = nullptr);

template <class T>
void fill(const Tensor& to, T value, Stream stream = nullptr) {
  fill(to, Tensor(Place::kHost, {1}, &value), stream);
}

/// A new buffer holding a copy of `from`.
Buffer clone(const Tensor& from, Allocator& allocator, Stream stream = nullptr);

/// The elements of a tensor in any place. Waits for `stream` unless it is plain host memory.
template <class T>
std::vector<T> toVector(const Tensor& from, Stream stream = nullptr) {
  std::vector<T> values(static_cast<size_t>(from.elements()));
  if (from.place() != Place::kHost) synchronize(Device::kCuda, stream);
  if (!values.empty()) copy(Tensor::of(values), from, stream);
  return values;
}

}  // namespace tokendraw
