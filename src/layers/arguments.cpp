#include "layers/arguments.h"

#include <algorithm>
#include <random>

namespace tokendraw {

const Argument& Argument::required(bool needed) const {
  require(tensor_ || !needed, name_, " is missing");
  return *this;
}

const Argument& Argument::reachableBy(Device device) const {
  const bool cuda = device == Device::kCuda;
  return must(tensor_.place() != (cuda ? Place::kHost : Place::kDevice), "be in ",
              cuda ? "device" : "host", " or pinned memory");
}

const Argument& Argument::ofType(std::initializer_list<DataType> types) const {
  if (!tensor_) return *this;
  if (!std::ranges::contains(types, tensor_.type())) {
    std::string names;
    for (const DataType type : types)
      names += (names.empty() ? "" : " or ") + std::string(nameOf(type));
    must(false, "be ", names);
  }
  const auto address = reinterpret_cast<uintptr_t>(tensor_.raw());
  return must((address & (sizeOf(tensor_.type()) - 1)) == 0, "be aligned to its element size");
}

const Argument& Argument::ofFloats() const {
  return ofType({DataType::kFp32, DataType::kFp16, DataType::kBf16});
}

const Argument& Argument::ofRank(int rank) const {
  return must(tensor_.shape().rank() == rank, "have ", rank, " axes");
}

const Argument& Argument::withElements(int64_t count) const {
  return must(tensor_.elements() == count, "have ", count, " elements");
}

const Argument& Argument::ofShape(const Shape& shape) const {
  return tensor_ && tensor_.shape() != shape ? must(false, "have shape ", shape.toString()) : *this;
}

uint8_t* Argument::flags() const {
  return static_cast<uint8_t*>(ofType({DataType::kBool, DataType::kUint8}).tensor_.raw());
}

void requireVocabSize(int64_t vocab_size) {
  requireWithin("vocab_size", vocab_size, 1, kMaxVocabSize);
}

void requireId(std::string_view field, int64_t id, int32_t vocab_size) {
  require(id >= 0 && id < vocab_size, field, " must hold ids in [0, ", vocab_size, "), got ", id);
}

void requireWithin(std::string_view field, int64_t value, int64_t least, int64_t most) {
  require(value >= least && value <= most, field, " must be in [", least, ", ", most, "], got ",
          value);
}

bool apart(const Tensor& a, const Tensor& b) {
  const auto first = reinterpret_cast<uintptr_t>(a.raw());
  const auto second = reinterpret_cast<uintptr_t>(b.raw());
  return first + a.bytes() <= second || second + b.bytes() <= first;
}

void requireApart(std::string_view name, const Tensor& tensor, std::string_view other_name,
                  const Tensor& other) {
  require(apart(tensor, other), name, " must not overlap ", other_name);
}

void requireNotNegative(std::string_view field, int64_t value) {
  require(value >= 0, field, " must not be negative, got ", value);
}

void requireTemperature(std::string_view field, float value) {
  require(kernels::validTemperature(value), field, " must be finite and not negative, got ", value);
}

void requireBias(std::string_view field, int32_t id, float value) {
  require(value < kernels::kInfinity, field, " must be finite or -inf, got ", value, " for id ",
          id);
}

void requireTopK(std::string_view field, int64_t value) {
  require(kernels::validTopK(value), field, " must be at least -1, got ", value);
}

void requireProbability(std::string_view field, float value) {
  require(kernels::validProbability(value), field, " must be in [0, 1], got ", value);
}

kernels::LogitRows checkLogits(const Tensor& logits, int32_t vocab_size, Device device) {
  const Argument argument("logits", logits);
  argument.required(logits.shape().rank() != 2 || logits.shape().elements() > 0)
      .ofRank(2)
      .ofFloats()
      .reachableBy(device);
  const int64_t rows = logits.shape()[0];
  const int64_t pitch = logits.shape()[1];
  requireVocabSize(vocab_size == 0 ? pitch : vocab_size);
  argument.must(pitch >= vocab_size, "have at least ", vocab_size, " columns")
      .must(rows <= kMaxRows, "have at most ", kMaxRows, " rows");
  return {{logits.raw(), logits.type()},
          pitch,
          static_cast<int32_t>(rows),
          vocab_size == 0 ? static_cast<int32_t>(pitch) : vocab_size};
}

kernels::MaskRows checkMasks(const Tensor& words_of_rows, const Tensor& mask_rows,
                             const kernels::LogitRows& logits, Device device) {
  kernels::MaskRows masks;
  masks.of_row = Argument("mask_rows", mask_rows)
                     .reachableBy(device)
                     .withElements(logits.rows)
                     .pointer<int32_t>();
  if (!words_of_rows) return masks;
  const Argument mask("mask", words_of_rows);
  mask.reachableBy(device).ofType({DataType::kInt32, DataType::kUint32}).ofRank(2);
  const int64_t count = words_of_rows.shape()[0];
  const int32_t words = kernels::maskWords(logits.vocab_size);
  masks.pitch = words_of_rows.shape()[1];
  mask.must(masks.pitch >= words, "have at least ", words, " columns")
      .must(mask_rows || count >= logits.rows, "have at least ", logits.rows, " rows");
  masks.words = static_cast<const uint32_t*>(words_of_rows.raw());
  masks.count = static_cast<int32_t>(std::min<int64_t>(count, kernels::kLargestInt));
  return masks;
}

kernels::OutputRows checkOutputs(const Outputs& outputs, int32_t rows, Device device) {
  kernels::OutputRows bound;
  const auto bind = [&]<class T>(T*& pointer, const char* name, const Tensor& tensor,
                                 int rank = 1) {
    if (!tensor) return;
    const Argument argument(name, tensor);
    argument.reachableBy(device).ofRank(rank);
    bound.beyond_status = true;
    pointer =
        argument.must(tensor.shape()[0] >= rows, "have at least ", rows, " rows").pointer<T>();
  };
  bind(bound.tokens, "outputs.tokens", outputs.tokens);
  bind(bound.status, "outputs.status", outputs.status);
  bound.beyond_status = false;
  bind(bound.stop_words, "outputs.stop_words", outputs.stop_words);
  bind(bound.logprobs, "outputs.logprobs", outputs.logprobs);
  bind(bound.cum_logprobs, "outputs.cum_logprobs", outputs.cum_logprobs);
  bind(bound.ranks, "outputs.ranks", outputs.ranks);
  bind(bound.sampled_logprobs, "outputs.sampled_logprobs", outputs.sampled_logprobs);
  bind(bound.kept_sizes, "outputs.kept_sizes", outputs.kept_sizes);
  bind(bound.parents, "outputs.parents", outputs.parents);
  bind(bound.top_ids, "outputs.top_ids", outputs.top_ids, 2);
  bind(bound.top_logprobs, "outputs.top_logprobs", outputs.top_logprobs, 2);

  const Tensor& top = outputs.top_ids ? outputs.top_ids : outputs.top_logprobs;
  if (!top) return bound;
  const int64_t width = top.shape()[1];
  require(width <= kMaxTopLogprobs, "outputs.top_ids and top_logprobs must have at most ",
          kMaxTopLogprobs, " columns, got ", width);
  require(!outputs.top_logprobs || outputs.top_logprobs.shape()[1] == width,
          "outputs.top_logprobs must have the ", width, " columns of outputs.top_ids");
  bound.top_width = static_cast<int32_t>(width);
  return bound;
}

uint64_t freshSeed() {
  thread_local std::random_device entropy;
  return std::uniform_int_distribution<uint64_t>()(entropy);
}

}  // namespace tokendraw
