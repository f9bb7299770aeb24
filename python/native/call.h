#pragma once

#include <nanobind/ndarray.h>

#include <memory>
#include <vector>

#include "gpu.h"
#include "tokendraw/sample.h"
#include "values.h"

namespace tokendraw::python {

using Array = nb::ndarray<nb::ro>;

Stream toStream(nb::handle address);
/// "cpu" or "cuda:N".
std::string deviceName(int gpu);

/// Turns the arguments of one call on logits into tensors on their device, keeps those alive, and
/// makes that device the current one.
class Call {
 public:
  Call(nb::handle logits, nb::handle stream);

  /// A `Framework` of tokendraw._frameworks.
  nb::handle framework() const { return framework_; }
  int gpu() const { return gpu_; }
  Stream stream() const { return stream_; }
  int64_t rows() const { return static_cast<int64_t>(logits_.shape(0)); }
  int64_t columns() const { return static_cast<int64_t>(logits_.shape(1)); }

  /// The logits, with the distance between rows as their second extent.
  Tensor logits(int64_t vocab_size) const;
  /// A number, or one per row.
  template <class T>
  PerRow<T> perRow(const char* field, nb::handle value);
  /// One int32 per row.
  Tensor indices(const char* field, nb::handle value);
  Tensor mask(nb::handle value);

  struct Block {
    nb::object owner;
    Tensor words;
  };
  /// Uninitialised int32 memory from the framework of the logits.
  Block allocate(int64_t words) const;

 private:
  Array borrow(const char* field, nb::handle value) const;
  Array borrowLogits(nb::handle value) const;
  Array converted(const char* field, nb::handle value, const char* type, bool clip = false) const;
  template <class T>
  Tensor column(const char* field, nb::handle value, bool any_width);
  Tensor hold(const char* field, const Array& array);
  Tensor upload(const char* field, const Tensor& host);

  nb::object framework_;
  Stream stream_;
  Array logits_;
  int gpu_;
  GpuScope scope_;
  std::vector<std::shared_ptr<const void>> held_;
};

}  // namespace tokendraw::python
