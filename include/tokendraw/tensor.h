#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "tokendraw/device.h"

namespace tokendraw {

enum class DataType { kBool, kUint8, kInt32, kUint32, kInt64, kUint64, kFp16, kBf16, kFp32, kFp64 };

/// The bits of an IEEE half-precision number.
struct Fp16 {
  uint16_t bits;
};

/// The bits of a bfloat16 number.
struct Bf16 {
  uint16_t bits;
};

size_t sizeOf(DataType type);
const char* nameOf(DataType type);
const char* nameOf(Place place);

/// The `DataType` of a C++ type. An enumeration counts as its underlying type.
template <class Element>
consteval DataType dataTypeOf() {
  using T = std::remove_const_t<Element>;
  if constexpr (std::is_enum_v<T>) {  // NOLINT(bugprone-branch-clone): equal only for some T.
    return dataTypeOf<std::underlying_type_t<T>>();
  } else if constexpr (std::is_same_v<T, bool>) {
    return DataType::kBool;
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    return DataType::kUint8;
  } else if constexpr (std::is_integral_v<T> && sizeof(T) == 4) {
    return std::is_signed_v<T> ? DataType::kInt32 : DataType::kUint32;
  } else if constexpr (std::is_integral_v<T> && sizeof(T) == 8) {
    return std::is_signed_v<T> ? DataType::kInt64 : DataType::kUint64;
  } else if constexpr (std::is_same_v<T, Fp16>) {
    return DataType::kFp16;
  } else if constexpr (std::is_same_v<T, Bf16>) {
    return DataType::kBf16;
  } else if constexpr (std::is_same_v<T, float>) {
    return DataType::kFp32;
  } else {
    static_assert(std::is_same_v<T, double>, "no DataType for this element type");
    return DataType::kFp64;
  }
}

/// Extents, outermost first. It is stored inline, so making a tensor allocates nothing.
class Shape {
 public:
  static constexpr int kMaxRank = 6;

  Shape() = default;
  Shape(std::initializer_list<int64_t> extents) : Shape(std::span(extents)) {}
  explicit Shape(std::span<const int64_t> extents);

  int rank() const { return rank_; }
  int64_t operator[](int axis) const;
  int64_t elements() const { return elements_; }
  std::span<const int64_t> extents() const { return {extents_.data(), static_cast<size_t>(rank_)}; }
  std::string toString() const;
  bool operator==(const Shape&) const = default;

 private:
  std::array<int64_t, kMaxRank> extents_{};
  int64_t elements_ = 1;
  int rank_ = 0;
};

/// A view of dense, row-major memory that somebody else owns. With a null pointer it is absent.
class Tensor {
 public:
  Tensor() = default;
  Tensor(Place place, DataType type, const Shape& shape, const void* data)
      : shape_(shape), data_(const_cast<void*>(data)), place_(place), type_(type) {}
  template <class T>
  Tensor(Place place, const Shape& shape, const T* data)
      : Tensor(place, dataTypeOf<T>(), shape, data) {}

  /// A one-dimensional view of a host vector, which must outlive it.
  template <class T>
  static Tensor of(const std::vector<T>& values) {
    return {Place::kHost, {static_cast<int64_t>(values.size())}, values.data()};
  }

  explicit operator bool() const { return data_ != nullptr; }
  Place place() const { return place_; }
  DataType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  int64_t elements() const { return data_ != nullptr ? shape_.elements() : 0; }
  size_t bytes() const { return static_cast<size_t>(elements()) * sizeOf(type_); }
  void* raw() const { return data_; }

  /// The first element, or null if absent. Throws if `T` is not the element type.
  template <class T>
  T* data() const {
    requireType(dataTypeOf<T>());
    return static_cast<T*>(data_);
  }

  /// The elements of a host or pinned tensor.
  template <class T>
  std::span<T> span() const {
    requireHost();
    return {data<T>(), static_cast<size_t>(elements())};
  }

  /// One element of a host or pinned tensor, by its offset in elements.
  template <class T>
  T& at(int64_t offset) const {
    return view({}, offset).span<T>().front();
  }

  /// The same memory under another shape, from `offset` elements on.
  Tensor view(const Shape& shape, int64_t offset = 0) const;

  /// Indices [first, first + count) of the outermost axis. An absent tensor stays absent.
  Tensor slice(int64_t first, int64_t count) const;

  std::string toString() const;

 private:
  void requireType(DataType wanted) const;
  void requireHost() const;

  Shape shape_;
  void* data_ = nullptr;
  Place place_ = Place::kHost;
  DataType type_ = DataType::kFp32;
};

}  // namespace tokendraw
