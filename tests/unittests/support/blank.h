#pragma once

#include "rig.h"

namespace tokendraw::test {

using Bytes = std::vector<uint8_t>;

inline constexpr int32_t kUntouched = -77;

inline Tensor blank(Rig& rig, const Shape& shape) {
  return rig.put(Ids(shape.elements(), kUntouched)).view(shape);
}

inline Ids idsOf(const Tensor& tensor) { return toVector<int32_t>(tensor); }

}  // namespace tokendraw::test
