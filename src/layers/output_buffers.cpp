#include <array>
#include <optional>

#include "layers/arguments.h"
#include "layers/backend.h"
#include "tokendraw/outputs.h"

namespace tokendraw {
namespace {

constexpr int64_t kScalarOutputs = 9;

/// All outputs have four-byte elements, so they lie end to end in one int32 block.
Outputs carve(const Tensor& block, int64_t rows, int64_t top_width) {
  auto* next = block.data<int32_t>();
  const auto take = [&](DataType type, const Shape& shape) {
    const Tensor tensor(block.place(), type, shape, shape.elements() > 0 ? next : nullptr);
    next += shape.elements();
    return tensor;
  };
  return {.tokens = take(DataType::kInt32, {rows}),
          .status = take(DataType::kInt32, {rows}),
          .stop_words = take(DataType::kInt32, {rows}),
          .logprobs = take(DataType::kFp32, {rows}),
          .cum_logprobs = take(DataType::kFp32, {rows}),
          .ranks = take(DataType::kInt32, {rows}),
          .sampled_logprobs = take(DataType::kFp32, {rows}),
          .kept_sizes = take(DataType::kInt32, {rows}),
          .top_ids = take(DataType::kInt32, {rows, top_width}),
          .top_logprobs = take(DataType::kFp32, {rows, top_width}),
          .parents = take(DataType::kInt32, {rows})};
}

}  // namespace

struct OutputBuffers::Impl {
  struct Copy {
    Buffer block;
    Outputs outputs;
    std::optional<gpu::Event> arrived;
  };

  Impl(Device device, Allocator* given, Allocator* given_host)
      : allocator("allocator", given, placeOf(device)),
        host_allocator("host_allocator", given_host, hostPlaceOf(device)) {}
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() {
    if (copies[0].arrived) gpu::drain();
  }

  AllocatorChoice allocator;
  AllocatorChoice host_allocator;
  Buffer block;
  Outputs outputs;
  // One more than may be pending, so that a fetch never overwrites the copy last taken.
  std::array<Copy, kMaxPending + 1> copies;
  uint64_t fetched = 0;
  uint64_t taken = 0;
};

OutputBuffers::OutputBuffers(Device device, int32_t rows, int32_t top_logprobs, Stream stream,
                             Allocator* allocator, Allocator* host_allocator)
    : impl_(std::make_unique<Impl>(device, allocator, host_allocator)) {
  requireWithin("rows", rows, 1, kMaxRows);
  requireWithin("top_logprobs", top_logprobs, 0, kMaxTopLogprobs);
  const Shape shape{rows * (kScalarOutputs + 2 * int64_t{top_logprobs})};
  impl_->block = Buffer(*impl_->allocator, DataType::kInt32, shape, stream, true);
  impl_->outputs = carve(impl_->block.tensor(), rows, top_logprobs);
  for (Impl::Copy& host : impl_->copies) {
    host.block = Buffer(*impl_->host_allocator, DataType::kInt32, shape);
    host.outputs = carve(host.block.tensor(), rows, top_logprobs);
    if (device == Device::kCuda) host.arrived.emplace();
  }
  synchronize(device, stream);
}

OutputBuffers::OutputBuffers(OutputBuffers&&) noexcept = default;
OutputBuffers& OutputBuffers::operator=(OutputBuffers&&) noexcept = default;
OutputBuffers::~OutputBuffers() = default;

const Outputs& OutputBuffers::outputs() const { return impl_->outputs; }

void OutputBuffers::fetch(Stream stream) {
  require(impl_->fetched - impl_->taken < kMaxPending, kMaxPending,
          " fetches are already waiting: take one first");
  Impl::Copy& host = impl_->copies[impl_->fetched % impl_->copies.size()];
  require(!host.arrived || !gpu::isCapturing(stream),
          "fetch cannot be captured in a graph: call it after the graph's launch");
  copy(host.block.tensor(), impl_->block.tensor(), stream);
  if (host.arrived) host.arrived->record(stream);
  ++impl_->fetched;
}

const Outputs& OutputBuffers::take() {
  require(impl_->taken < impl_->fetched, "there is nothing to take: fetch first");
  const Impl::Copy& host = impl_->copies[impl_->taken % impl_->copies.size()];
  if (host.arrived) host.arrived->wait();
  ++impl_->taken;
  return host.outputs;
}

}  // namespace tokendraw
