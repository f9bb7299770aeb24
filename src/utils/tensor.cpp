#include "tokendraw/tensor.h"

#include <algorithm>
#include <format>

#include "utils/check.h"

namespace tokendraw {
namespace {

struct TypeInfo {
  const char* name;
  size_t size;
};

constexpr std::array<TypeInfo, 10> kTypes{{{"bool", 1},
                                           {"uint8", 1},
                                           {"int32", 4},
                                           {"uint32", 4},
                                           {"int64", 8},
                                           {"uint64", 8},
                                           {"fp16", 2},
                                           {"bf16", 2},
                                           {"fp32", 4},
                                           {"fp64", 8}}};

// Leaves room to count bytes in 64 bits.
constexpr int64_t kMaxElements = int64_t{1} << 59;

}  // namespace

size_t sizeOf(DataType type) { return kTypes.at(static_cast<size_t>(type)).size; }

const char* nameOf(DataType type) { return kTypes.at(static_cast<size_t>(type)).name; }

const char* nameOf(Place place) {
  return std::array{"host", "pinned", "device"}.at(static_cast<size_t>(place));
}

Shape::Shape(std::span<const int64_t> extents) : rank_(static_cast<int>(extents.size())) {
  require(extents.size() <= kMaxRank, "a shape has at most ", kMaxRank, " axes, got ", rank_);
  std::ranges::copy(extents, extents_.begin());
  for (const int64_t extent : extents) {
    if (extent < 0) refuse("shape ", toString(), " has a negative extent");
    if (__builtin_mul_overflow(elements_, extent, &elements_) || elements_ > kMaxElements) {
      refuse("shape ", toString(), " has too many elements");
    }
  }
}

int64_t Shape::operator[](int axis) const {
  if (axis < 0 || axis >= rank_) refuse("shape ", toString(), " has no axis ", axis);
  return extents_[axis];
}

std::string Shape::toString() const { return std::format("{}", extents()); }

Tensor Tensor::view(const Shape& shape, int64_t offset) const {
  if (offset < 0 || shape.elements() > elements() - offset) {
    refuse("a view of ", shape.toString(), " at offset ", offset, " does not fit in ", toString());
  }
  return {place_, type_, shape, static_cast<std::byte*>(data_) + offset * sizeOf(type_)};
}

Tensor Tensor::slice(int64_t first, int64_t count) const {
  if (data_ == nullptr) return {};
  if (first < 0 || count < 0 || count > shape_[0] - first) {
    refuse("a slice of ", count, " from index ", first, " does not fit in ", toString());
  }
  std::array<int64_t, Shape::kMaxRank> extents{};
  std::ranges::copy(shape_.extents(), extents.begin());
  extents[0] = count;
  const int64_t stride = Shape(shape_.extents().subspan(1)).elements();
  return view(Shape(std::span(extents).first(shape_.rank())), first * stride);
}

std::string Tensor::toString() const {
  if (data_ == nullptr) return "an absent tensor";
  return std::format("{} {} {}", nameOf(place_), nameOf(type_), shape_.toString());
}

void Tensor::requireType(DataType wanted) const {
  if (data_ != nullptr && type_ != wanted)
    refuse("cannot read ", toString(), " as ", nameOf(wanted));
}

void Tensor::requireHost() const {
  if (place_ == Place::kDevice) refuse("the host cannot read ", toString());
}

}  // namespace tokendraw
