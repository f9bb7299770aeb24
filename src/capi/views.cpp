#include "capi/views.h"

#include <string>

#include "capi/edge.h"
#include "layers/arguments.h"
#include "layers/backend.h"

namespace tokendraw::capi {
namespace {

DataType toDataType(const char* name, td_type type) {
  switch (type) {
    case TD_TYPE_FP32: return DataType::kFp32;
    case TD_TYPE_FP16: return DataType::kFp16;
    case TD_TYPE_BF16: return DataType::kBf16;
    default: refuse(name, ".type must be a TD_TYPE_ value, got ", type);
  }
}

std::unique_ptr<Allocator> toAllocator(const char* name, const td_allocator& given, Place place) {
  require((given.allocate == nullptr) == (given.free == nullptr), name,
          " must have both of its functions, or neither");
  if (given.allocate == nullptr) return nullptr;
  return std::make_unique<Allocator>(
      place,
      [given](size_t bytes, Stream stream) { return given.allocate(given.user, bytes, stream); },
      [given](void* block, size_t bytes, Stream stream) {
        given.free(given.user, block, bytes, stream);
      });
}

}  // namespace

Device toDevice(const char* owner, td_device device) {
  require(device == TD_DEVICE_CPU || device == TD_DEVICE_CUDA, owner, *owner != 0 ? "." : "",
          "device must be a TD_DEVICE_ value, got ", device);
  return device == TD_DEVICE_CUDA ? Device::kCuda : Device::kCpu;
}

Tensor toTensor(const td_logits& logits, const char* name) {
  require(logits.rows >= 0, name, ".rows must not be negative, got ", logits.rows);
  require(logits.pitch >= 0, name, ".pitch must not be negative, got ", logits.pitch);
  require(logits.data != nullptr || logits.rows == 0, name, ".data is null");
  return {placeOf(toDevice(name, logits.device)),
          toDataType(name, logits.type),
          {logits.rows, logits.pitch},
          logits.data};
}

Outputs toOutputs(const td_outputs* given, Place place) {
  const td_outputs arrays = readSized("outputs", given);
  requireNotNegative("outputs.rows", arrays.rows);
  requireNotNegative("outputs.top_width", arrays.top_width);
  const Shape column{arrays.rows};
  const Shape table{arrays.rows, arrays.top_width};
  return {.tokens = {place, column, arrays.tokens},
          .status = {place, column, arrays.status},
          .stop_words = {place, column, arrays.stop_words},
          .logprobs = {place, column, arrays.logprobs},
          .cum_logprobs = {place, column, arrays.cum_logprobs},
          .ranks = {place, column, arrays.ranks},
          .sampled_logprobs = {place, column, arrays.sampled_logprobs},
          .kept_sizes = {place, column, arrays.kept_sizes},
          .top_ids = {place, table, arrays.top_ids},
          .top_logprobs = {place, table, arrays.top_logprobs},
          .parents = {place, column, arrays.parents}};
}

td_outputs fromOutputs(const Outputs& outputs) {
  return {.size = sizeof(td_outputs),
          .rows = static_cast<int32_t>(outputs.tokens.elements()),
          .top_width = static_cast<int32_t>(outputs.top_ids.shape()[1]),
          .tokens = outputs.tokens.data<int32_t>(),
          .status = outputs.status.data<td_status>(),
          .stop_words = outputs.stop_words.data<int32_t>(),
          .logprobs = outputs.logprobs.data<float>(),
          .cum_logprobs = outputs.cum_logprobs.data<float>(),
          .ranks = outputs.ranks.data<int32_t>(),
          .sampled_logprobs = outputs.sampled_logprobs.data<float>(),
          .kept_sizes = outputs.kept_sizes.data<int32_t>(),
          .top_ids = outputs.top_ids.data<int32_t>(),
          .top_logprobs = outputs.top_logprobs.data<float>(),
          .parents = outputs.parents.data<int32_t>()};
}

LogSink toLogSink(td_log_sink sink) {
  if (sink.write == nullptr) return {};
  return [sink](LogLevel level, std::string_view message) {
    sink.write(sink.user, static_cast<td_log_level>(level), std::string(message).c_str());
  };
}

Allocators::Allocators(Device device, const td_allocator& given, const td_allocator& given_host)
    : own(toAllocator("allocator", given, placeOf(device))),
      host(toAllocator("host_allocator", given_host, hostPlaceOf(device))) {}

}  // namespace tokendraw::capi
