#include "call.h"

#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <utility>

namespace tokendraw::python {
namespace {

using Code = nb::dlpack::dtype_code;

bool hasCode(const Array& array, Code code) {
  return array.dtype().code == static_cast<uint8_t>(code);
}
bool holdsIntegers(const Array& array) {
  return hasCode(array, Code::Int) || hasCode(array, Code::UInt);
}
bool holdsFloats(const Array& array) {
  return hasCode(array, Code::Float) || hasCode(array, Code::Bfloat);
}

bool holdsFlags(const Array& array) {
  return array.dtype().bits == 8 && (hasCode(array, Code::Bool) || hasCode(array, Code::UInt));
}

bool hasType(const Array& array) {
  const int bits = array.dtype().bits;
  return bits == 8 || (bits <= 64 && (holdsFloats(array) || (holdsIntegers(array) && bits >= 32)));
}

/// For an array that `hasType`. All bytes count as uint8.
DataType typeOf(const Array& array) {
  const int bits = array.dtype().bits;
  if (bits == 8) return DataType::kUint8;
  if (hasCode(array, Code::Int)) return bits == 32 ? DataType::kInt32 : DataType::kInt64;
  if (hasCode(array, Code::UInt)) return bits == 32 ? DataType::kUint32 : DataType::kUint64;
  if (hasCode(array, Code::Bfloat)) return DataType::kBf16;
  return bits == 16 ? DataType::kFp16 : bits == 32 ? DataType::kFp32 : DataType::kFp64;
}

int gpuOf(const char* field, const Array& array) {
  switch (array.device_type()) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value: return kNoGpu;
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value: return array.device_id();
    default: refuseValue(field, "must be on the CPU or on a CUDA device");
  }
}

Place placeOfGpu(int gpu) { return gpu == kNoGpu ? Place::kHost : Place::kDevice; }

/// Whether the elements follow each other, but for `padding` more after each row.
bool isDense(const Array& array, int64_t padding = 0) {
  int64_t stride = 1;
  for (size_t axis = array.ndim(); axis-- > 0;) {
    if (array.shape(axis) > 1 && array.stride(axis) != stride) return false;
    stride *= static_cast<int64_t>(array.shape(axis)) + std::exchange(padding, 0);
  }
  return true;
}

int64_t columnsOf(const Array& array) { return array.shape_ptr()[array.ndim() - 1]; }

/// The distance from the first row to the second.
int64_t pitchOf(const Array& array) {
  for (size_t axis = array.ndim() - 1; axis-- > 0;) {
    if (array.shape(axis) > 1) return array.stride(axis);
  }
  return columnsOf(array);
}

Tensor logitsOf(const Array& array, int gpu, int64_t vocab_size) {
  std::array<int64_t, Shape::kMaxRank> extents{};
  std::copy_n(array.shape_ptr(), array.ndim(), extents.begin());
  // Rows that are too short go on as they are, for the library to refuse.
  if (array.size() > 0 && columnsOf(array) >= vocab_size)
    extents[array.ndim() - 1] = pitchOf(array);
  return {placeOfGpu(gpu), typeOf(array), Shape({extents.data(), array.ndim()}), array.data()};
}

void requireAxes(const char* field, const Array& array, size_t axes) {
  if (array.ndim() == axes) return;
  refuseValue(field,
              "must be " + std::to_string(axes) + "-D, got " + std::to_string(array.ndim()) + "-D");
}

[[noreturn]] void refuseElements(const char* field, const char* wanted, nb::handle value) {
  PyErr_Format(PyExc_TypeError, "%s must hold %s, got %S", field, wanted,
               nb::getattr(value, "dtype", value.type()).ptr());
  throw nb::python_error();
}

}  // namespace

nb::object asArray(const char* field, nb::handle value) {
  return isArray(value) ? nb::borrow(value) : frameworks().attr("to_array")(field, value);
}

Stream toStream(nb::handle address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python knows a stream by its address.
  return reinterpret_cast<Stream>(toNumber<uint64_t>("stream", address));
}

std::string deviceName(int gpu) { return gpu == kNoGpu ? "cpu" : "cuda:" + std::to_string(gpu); }

Call::Call(const char* field, nb::handle lead, nb::handle stream, size_t axes)
    : framework_(frameworks().attr("framework_of")(lead, stream)),
      stream_(toStream(framework_.attr("stream"))),
      lead_name_(field),
      lead_(axes == kNoLogits ? borrow(field, lead) : borrowLogits(field, lead, axes)),
      gpu_(gpuOf(field, lead_)),
      scope_(gpu_) {}

Array Call::borrow(const char* field, nb::handle value) const {
  Array array;
  if (!nb::try_cast(framework_.attr("export")(value), array, false)) {
    refuseType(field, "an array of numbers that supports DLPack", value);
  }
  return array;
}

Array Call::converted(const char* field, nb::handle value, const char* type, bool clip) const {
  return borrow(field, framework_.attr("convert")(value, type, clip));
}

Array Call::borrowLogits(const char* field, nb::handle value, size_t axes) const {
  Array array = borrow(field, value);
  if (!holdsFloats(array)) refuseElements(field, "floats of 16 bits or more", value);
  requireAxes(field, array, axes);
  const int64_t padding = pitchOf(array) - columnsOf(array);
  const bool readable = array.dtype().bits <= 32 && padding >= 0 && isDense(array, padding);
  return readable || array.size() == 0 ? array : converted(field, value, "float32");
}

Tensor Call::logits(int64_t vocab_size) const { return logitsOf(lead_, gpu_, vocab_size); }

Tensor Call::moreLogits(const char* field, nb::handle value, int64_t vocab_size) {
  const Array array = borrowLogits(field, value, lead_.ndim());
  hold(field, array);
  return logitsOf(array, gpuOf(field, array), vocab_size);
}

Call::Block Call::allocate(int64_t words) const {
  nb::object owner = framework_.attr("empty")(words);
  const void* data = borrow("the outputs", owner).data();
  return {std::move(owner), {placeOfGpu(gpu_), DataType::kInt32, {words}, data}};
}

std::pair<Call::Block, Tensor> Call::allocate(DataType type, const Shape& shape) const {
  // Whole elements of any type, and an address even for none.
  Block block = allocate(2 * (shape.elements() * static_cast<int64_t>(sizeOf(type)) / 8 + 1));
  const Tensor tensor(block.words.place(), type, shape, block.words.raw());
  return {std::move(block), tensor};
}

nb::object Call::arrayOf(const Block& block, const Shape& shape, nb::handle like) const {
  const std::vector<int64_t> extents(shape.extents().begin(), shape.extents().end());
  return framework_.attr("view_like")(block.owner, extents, like ? like : nb::handle(block.owner));
}

Tensor Call::hold(const char* field, const Array& array) {
  const int gpu = gpuOf(field, array);
  if (gpu != kNoGpu && gpu != gpu_) {
    refuseValue(field, "is on " + deviceName(gpu) + ", and the " + lead_name_ + " are on " +
                           deviceName(gpu_));
  }
  held_.push_back(std::make_shared<Array>(array));
  return {placeOfGpu(gpu), typeOf(array), Shape({array.shape_ptr(), array.ndim()}), array.data()};
}

Tensor Call::upload(const char* field, const Tensor& host) {
  if (gpu_ == kNoGpu || host.place() == Place::kDevice) return host;
  if (isCapturing(stream_)) {
    refuseValue(field, "is on the host, where a graph cannot read it: pass an array on the GPU");
  }
  const auto block =
      std::make_shared<Block>(allocate(static_cast<int64_t>(host.bytes() / sizeof(int32_t))));
  held_.push_back(block);
  const Tensor device(Place::kDevice, host.type(), host.shape(), block->words.raw());
  const nb::gil_scoped_release unlocked;
  // CUDA reads pageable memory before it returns, but would read the caller's pinned memory later.
  const auto* first = static_cast<const std::byte*>(host.raw());
  const std::vector<std::byte> pageable(first, first + host.bytes());
  uploaded_.insert(field, host);
  copy(device, {Place::kHost, host.type(), host.shape(), pageable.data()}, stream_);
  return device;
}

template <class T>
Tensor Call::column(const char* field, nb::handle value, bool any_width) {
  constexpr bool kFloat = std::is_floating_point_v<T>;
  const auto one_per_row = [&](const Tensor& tensor) {
    if (tensor.elements() != rows()) {
      refuseValue(field, "must have one value for each of " + std::to_string(rows()) +
                             " rows, got " + std::to_string(tensor.elements()));
    }
    return tensor;
  };

  if (isArray(value)) {
    const Array array = borrow(field, value);
    if (gpuOf(field, array) != kNoGpu) {
      if (!holdsIntegers(array) && !(kFloat && holdsFloats(array))) {
        refuseElements(field, kFloat ? "numbers" : "integers", value);
      }
      requireAxes(field, array, 1);
      const bool fits = kFloat == holdsFloats(array) && array.dtype().bits >= 32 &&
                        (any_width || typeOf(array) == DataType::kInt32);
      if (fits && isDense(array)) return one_per_row(hold(field, array));
      const char* type = kFloat ? "float32" : any_width ? "int64" : "int32";
      const bool narrows = !any_width && array.dtype().bits > 32;
      return one_per_row(hold(field, converted(field, value, type, narrows)));
    }
  }
  const auto values = std::make_shared<std::vector<T>>(toList<T>(field, value));
  held_.push_back(values);
  return upload(field, one_per_row(Tensor::of(*values)));
}

template <class T>
PerRow<T> Call::perRow(const char* field, nb::handle value) {
  if (PyFloat_Check(value.ptr()) || PyLong_Check(value.ptr())) return toNumber<T>(field, value);
  if (!isArray(value)) {
    if (PySequence_Check(value.ptr()) == 0) return toNumber<T>(field, value);
    return column<T>(field, value, true);
  }
  const Array array = borrow(field, value);
  if (array.ndim() > 0) return column<T>(field, value, true);
  if (gpuOf(field, array) == kNoGpu) return toNumber<T>(field, frameworks().attr("to_list")(value));
  return column<T>(field, framework_.attr("repeat")(value, rows()), true);
}

template PerRow<float> Call::perRow(const char*, nb::handle);
template PerRow<int32_t> Call::perRow(const char*, nb::handle);
template PerRow<int64_t> Call::perRow(const char*, nb::handle);
template PerRow<uint64_t> Call::perRow(const char*, nb::handle);

Tensor Call::indices(const char* field, nb::handle value) {
  return column<int32_t>(field, value, false);
}

Tensor Call::table(const char* field, nb::handle value) {
  const nb::object ids = asArray(field, value);
  Array array = borrow(field, ids);
  if (array.size() == 0) {
    // Any address, so that the library checks the shape and does not take it for absent.
    return {placeOfGpu(gpu_), DataType::kInt32, Shape({array.shape_ptr(), array.ndim()}), this};
  }
  if (!holdsIntegers(array)) refuseElements(field, "integers", ids);
  if (array.dtype() != nb::dtype<int32_t>() || !isDense(array)) {
    array = converted(field, ids, "int32", array.dtype().bits > 32);
  }
  return upload(field, hold(field, array));
}

Tensor Call::inPlace(const char* field, nb::handle value, Elements elements) {
  const Array array = borrow(field, value);
  const bool flags = elements == Elements::kFlags;
  if (elements == Elements::kAny) {
    if (!hasType(array))
      refuseElements(field, "bytes, floats, or integers of 32 or 64 bits", value);
  } else if (flags ? !holdsFlags(array) : array.dtype() != nb::dtype<int32_t>()) {
    refuseElements(field, flags ? "bool or uint8" : "int32", value);
  }
  if (array.size() > 0 && !isDense(array)) refuseValue(field, "must be contiguous");
  return hold(field, array);
}

Tensor Call::writable(const char* field, nb::handle value, Elements elements) {
  const Tensor tensor = inPlace(field, value, elements);
  if (nb::ndarray<> array; !nb::try_cast(framework_.attr("export")(value), array, false)) {
    refuseValue(field, "is read-only, and the call writes to it");
  }
  return tensor;
}

Tensor Call::writableOrNone(const char* field, nb::handle value, Elements elements) {
  return value.is_none() ? Tensor() : writable(field, value, elements);
}

Tensor Call::dense(const char* field, nb::handle value, Elements elements) {
  const bool fits = isDense(borrow(field, value));
  return inPlace(field, fits ? nb::borrow(value) : framework_.attr("dense")(value), elements);
}

Tensor Call::mask(nb::handle value) {
  const nb::object words = asArray("mask", value);
  Array array = borrow("mask", words);
  if (!holdsIntegers(array) || array.dtype().bits < 32) {
    refuseElements("mask", "32 tokens in each integer", words);
  }
  requireAxes("mask", array, 2);
  // An empty tensor would count as absent, and so allow every token.
  if (array.size() == 0 && rows() > 0) refuseValue("mask", "is empty: pass None for no mask");
  if (array.dtype().bits > 32 || !isDense(array)) array = converted("mask", words, "int32");
  return upload("mask", hold("mask", array));
}

}  // namespace tokendraw::python
