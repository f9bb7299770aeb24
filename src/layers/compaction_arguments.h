// Checks that the compaction calls share. An empty tensor has a shape, but may have no pointer.
#pragma once

#include "layers/arguments.h"

namespace tokendraw {

/// Whether a tensor is present, or empty.
inline bool stated(const Tensor& tensor) { return tensor || tensor.shape().elements() == 0; }

/// The shape of a required tensor whose outermost axis counts rows.
inline const Shape& shapeOf(const char* name, const Tensor& tensor, int rank) {
  const Shape& shape = tensor.shape();
  require(stated(tensor), name, " is missing");
  if (shape.rank() != rank) refuse(name, " must have ", rank, " axes, got ", shape.toString());
  require(shape[0] <= kMaxRows, name, " must have at most ", kMaxRows, " rows");
  return shape;
}

inline int32_t* optionalIndices(const char* name, const Tensor& tensor, const Shape& shape,
                                Device device) {
  return Argument(name, tensor).reachableBy(device).ofShape(shape).pointer<int32_t>();
}

inline int32_t* indices(const char* name, const Tensor& tensor, const Shape& shape, Device device) {
  Argument(name, tensor).required(shape.elements() > 0);
  return optionalIndices(name, tensor, shape, device);
}

}  // namespace tokendraw
