#pragma once

#include <nanobind/ndarray.h>

#include <memory>
#include <utility>
#include <vector>

#include "gpu.h"
#include "tokendraw/sample.h"
#include "tokendraw/tensor_map.h"
#include "values.h"

namespace tokendraw::python {

using Array = nb::ndarray<nb::ro>;

/// The value if it is an array, and else a NumPy array of it.
nb::object asArray(const char* field, nb::handle value);
Stream toStream(nb::handle address);
/// "cpu" or "cuda:N".
std::string deviceName(int gpu);

/// Turns the arguments of one call into tensors on the device of its leading array, keeps those
/// alive, and makes that device the current one.
class Call {
 public:
  /// A call led by logits with this many axes.
  Call(nb::handle logits, nb::handle stream, size_t axes = 2)
      : Call("logits", logits, stream, axes) {}
  /// A call that has no logits.
  Call(const char* field, nb::handle lead, nb::handle stream)
      : Call(field, lead, stream, kNoLogits) {}

  /// A `Framework` of tokendraw._frameworks.
  nb::handle framework() const { return framework_; }
  int gpu() const { return gpu_; }
  Device device() const { return gpu_ == kNoGpu ? Device::kCpu : Device::kCuda; }
  Stream stream() const { return stream_; }
  const char* leadName() const { return lead_name_; }
  int64_t rows() const { return extent(0); }
  int64_t columns() const { return extent(lead_.ndim() - 1); }
  int64_t extent(size_t axis) const { return static_cast<int64_t>(lead_.shape(axis)); }

  /// The logits, with the distance between rows as their last extent.
  Tensor logits(int64_t vocab_size) const;
  /// Further logits with as many axes.
  Tensor moreLogits(const char* field, nb::handle value, int64_t vocab_size);
  /// A number, or one per row.
  template <class T>
  PerRow<T> perRow(const char* field, nb::handle value);
  /// The host's originals of the per-row values and tables that went to the GPU, by field.
  const TensorMap& uploaded() const { return uploaded_; }
  /// One int32 per row.
  Tensor indices(const char* field, nb::handle value);
  /// An array or nested lists of any shape, as int32.
  Tensor table(const char* field, nb::handle value);
  Tensor mask(nb::handle value);

  enum class Elements { kInt32, kFlags, kAny };
  /// An array that is used as it is, with no conversion and no upload.
  Tensor inPlace(const char* field, nb::handle value, Elements elements);
  /// The same, made contiguous if need be.
  Tensor dense(const char* field, nb::handle value, Elements elements = Elements::kAny);
  /// In place, for the library to write to.
  Tensor writable(const char* field, nb::handle value, Elements elements = Elements::kInt32);
  Tensor writableOrNone(const char* field, nb::handle value, Elements elements = Elements::kInt32);

  struct Block {
    nb::object owner;
    Tensor words;
  };
  /// Uninitialised int32 memory from the framework of the logits.
  Block allocate(int64_t words) const;
  /// The same, with room for a tensor.
  std::pair<Block, Tensor> allocate(DataType type, const Shape& shape) const;
  /// A block as an array with the element type of `like`, or int32 without it. The work that fills
  /// the block must have been enqueued.
  nb::object arrayOf(const Block& block, const Shape& shape, nb::handle like = {}) const;

  /// Makes a stateless call of the library, without the GIL.
  template <class Args>
  void run(void (*function)(Device, const Args&, Stream), const Args& args) const {
    const nb::gil_scoped_release unlocked;
    function(device(), args, stream_);
  }

 private:
  static constexpr size_t kNoLogits = 0;

  Call(const char* field, nb::handle lead, nb::handle stream, size_t axes);
  Array borrow(const char* field, nb::handle value) const;
  Array borrowLogits(const char* field, nb::handle value, size_t axes) const;
  Array converted(const char* field, nb::handle value, const char* type, bool clip = false) const;
  template <class T>
  Tensor column(const char* field, nb::handle value, bool any_width);
  Tensor hold(const char* field, const Array& array);
  Tensor upload(const char* field, const Tensor& host);

  nb::object framework_;
  Stream stream_;
  const char* lead_name_;
  Array lead_;
  int gpu_;
  GpuScope scope_;
  std::vector<std::shared_ptr<const void>> held_;
  TensorMap uploaded_;
};

}  // namespace tokendraw::python
