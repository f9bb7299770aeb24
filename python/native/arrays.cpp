// DLPack arrays that no framework can make, for tokendraw._frameworks.
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "call.h"

namespace tokendraw::python {
namespace {

using Exported = nb::ndarray<nb::array_api>;

Exported emptyOnGpu(size_t words, int gpu) {
  using Owner = std::shared_ptr<void>;
  const GpuScope scope(gpu);
  const Owner block = allocateOnGpu(words * sizeof(int32_t));
  const nb::capsule owner(new Owner(block),
                          [](void* held) noexcept { delete static_cast<Owner*>(held); });
  return {block.get(), {words}, owner, {}, nb::dtype<int32_t>(), nb::device::cuda::value, gpu};
}

Exported viewOf(nb::handle block, size_t start, const std::vector<size_t>& shape, bool floats) {
  const auto words = nb::cast<nb::ndarray<int32_t>>(block);
  return {words.data() + start,
          shape.size(),
          shape.data(),
          block,
          nullptr,
          floats ? nb::dtype<float>() : nb::dtype<int32_t>(),
          words.device_type(),
          words.device_id()};
}

Exported viewLike(nb::handle block, const std::vector<size_t>& shape, const Array& like) {
  const auto words = nb::cast<nb::ndarray<int32_t>>(block);
  return {words.data(), shape.size(), shape.data(),        block,
          nullptr,      like.dtype(), words.device_type(), words.device_id()};
}

nb::ndarray<nb::array_api, nb::ro> asBfloat16(nb::handle bits) {
  const auto array = nb::cast<nb::ndarray<const uint16_t, nb::device::cpu>>(bits);
  const std::vector<size_t> shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  const nb::dlpack::dtype type{static_cast<uint8_t>(nb::dlpack::dtype_code::Bfloat), 16, 1};
  return {array.data(), array.ndim(), shape.data(), bits, array.stride_ptr(), type};
}

void waitFor(nb::handle address, int gpu) {
  Stream stream = toStream(address);
  const nb::gil_scoped_release unlocked;
  const GpuScope scope(gpu);
  synchronize(Device::kCuda, stream);
}

}  // namespace

void bindArrays(nb::module_& module) {
  module.def("empty_on_gpu", emptyOnGpu);
  module.def("view_of", viewOf);
  module.def("view_like", viewLike);
  module.def("as_bfloat16", asBfloat16);
  module.def("wait_for", waitFor);
}

}  // namespace tokendraw::python
