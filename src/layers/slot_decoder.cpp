#include "layers/slot_decoder.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/slots/slot_tasks.h"
#include "kernels/slots/step_job.h"
#include "utils/logger.h"

namespace tokendraw {
namespace {

using kernels::SlotRecord;

constexpr int32_t kMaxCapacity = 1 << 24;

DecoderConfig checked(DecoderConfig config) {
  const auto within = [](const char* field, int32_t value, int32_t least, int32_t most) {
    require(value >= least && value <= most, field, " must be in [", least, ", ", most, "], got ",
            value);
  };
  requireVocabSize(config.vocab_size);
  within("max_slots", config.max_slots, 1, kMaxCapacity);
  within("max_length", config.max_length, 1, kMaxCapacity);
  within("max_top_logprobs", config.max_top_logprobs, 0, kMaxTopLogprobs);
  within("max_end_ids", config.max_end_ids, 0, kMaxCapacity);
  within("max_word_tokens", config.max_word_tokens, 0, kMaxCapacity);
  within("max_biases", config.max_biases, 0, kMaxCapacity);
  within("max_drafts", config.max_drafts, 0, kMaxDrafts);
  requireNotNegative("threads", config.threads);
  require(config.bias.empty() || std::cmp_equal(config.bias.size(), config.vocab_size),
          "bias must be empty or have ", config.vocab_size, " values, got ", config.bias.size());
  for (int32_t id = 0; const float bias : config.bias) requireBias("bias", id++, bias);
  if (!config.bias.empty())
    config.bias.resize(size_t{kernels::kTileSize} * kernels::tileCount(config.vocab_size));
  return config;
}

kernels::SlotLayout layoutFor(const DecoderConfig& config) {
  // Two word lists with an end per token at most, and an id and a value per bias.
  const int64_t list_values =
      config.max_end_ids + int64_t{4} * config.max_word_tokens + int64_t{2} * config.max_biases;
  return kernels::SlotLayout::of(config.vocab_size, config.max_length, list_values,
                                 config.max_biases, config.max_drafts);
}

}  // namespace

SlotDecoder::SlotDecoder(DecoderConfig config, Layers layers)
    : config_(checked(std::move(config))),
      layers_(std::move(layers)),
      allocator_("allocator", config_.allocator, placeOf(config_.device)),
      host_allocator_("host_allocator", config_.host_allocator, hostPlaceOf(config_.device)),
      backend_(config_.device, config_.vocab_size, config_.threads, *allocator_),
      store_{nullptr, layoutFor(config_), config_.max_slots, config_.vocab_size},
      slots_(*allocator_, DataType::kUint8, {store_.slots, store_.layout.size}, config_.stream,
             true),
      staging_(config_.device, *host_allocator_, store_.layout.sums),
      bias_(clone(Tensor::of(config_.bias), *allocator_, config_.stream)),
      image_(config_),
      seeds_(config_.max_slots) {
  store_.memory = static_cast<std::byte*>(slots_.tensor().raw());
  synchronize(config_.device, config_.stream);
  Logger(config_.log_sink)
      .log(LogLevel::kDebug, "a decoder of " + std::to_string(store_.slots) + " slots takes " +
                                 std::to_string(store_.layout.size) + " bytes for each");
}

Slot SlotDecoder::add(const Request& request, Stream stream) {
  image_.clear();
  for (const auto& layer : layers_) layer->admit(request, image_);
  // The history comes last, so that it can grow.
  SlotRecord& record = image_.record;
  record.history = image_.appendIds("prompt", request.prompt);
  record.prompt_length = record.history.size;
  record.history.size += image_.appendIds("output", request.output).size;
  record.taken = 1;

  const Slot slot = lowestFree();
  staging_.upload(part<uint8_t>(slot, 0).raw(), image_.bytes(), stream);
  if (record.mark_capacity > 0 || !request.output.empty()) {
    backend_.run(kernels::RewindTask{store_, slot.index, 0, true}, 1, stream);
  }
  seeds_[slot.index] = record.seed;
  return slot;
}

void SlotDecoder::release(Slot slot, Stream stream) {
  requireTaken(slot);
  requireEager("release", stream);
  fill(part<uint32_t>(slot, offsetof(SlotRecord, taken)), uint32_t{0}, stream);
  seeds_[slot.index].reset();
}

Slot SlotDecoder::fork(Slot slot, std::optional<uint64_t> seed, Stream stream) {
  requireTaken(slot);
  requireEager("fork", stream);
  const Slot child = lowestFree();
  const uint64_t child_seed = seed ? *seed : freshSeed();
  const int64_t state_bytes = store_.layout.nodes;
  copy(part<uint8_t>(child, 0, state_bytes), part<uint8_t>(slot, 0, state_bytes), stream);
  fill(part<uint64_t>(child, offsetof(SlotRecord, seed)), child_seed, stream);
  seeds_[child.index] = child_seed;
  return child;
}

void SlotDecoder::rollBack(Slot slot, int32_t count, Stream stream) {
  requireTaken(slot);
  requireNotNegative("count", count);
  if (config_.device == Device::kCpu) {
    const int32_t generated = store_[slot.index].history().generated();
    require(count <= generated, "count is ", count, ", and the output has ", generated, " tokens");
  }
  backend_.run(kernels::RewindTask{store_, slot.index, count, false}, 1, stream);
}

void SlotDecoder::append(Slot slot, std::span<const int32_t> tokens, Stream stream) {
  requireTaken(slot);
  requireRoom("tokens", tokens.size(), "max_length", config_.max_length);
  requireIds("tokens", tokens, config_.vocab_size);
  if (tokens.empty()) return;
  staging_.lend(std::as_bytes(tokens), stream, [&](const std::byte* staged) {
    const kernels::Ids ids{reinterpret_cast<const int32_t*>(staged),
                           static_cast<int32_t>(tokens.size())};
    backend_.run(kernels::AppendTask{store_, slot.index, ids}, 1, stream);
  });
}

void SlotDecoder::step(const StepInputs& inputs, const Outputs& outputs, Stream stream) {
  const Device device = config_.device;
  kernels::StepJob job = emptyStep();
  job.logits = checkLogits(inputs.logits, config_.vocab_size, device);
  job.slots = Argument("slots", inputs.slots)
                  .required(job.logits.rows > 0)
                  .reachableBy(device)
                  .withElements(job.logits.rows)
                  .pointer<int32_t>();
  job.masks = checkMasks(inputs.mask, inputs.mask_rows, job.logits, device);
  Argument("outputs.tokens", outputs.tokens).required(job.logits.rows > 0);
  job.outputs = checkOutputs(outputs, job.logits.rows, device);
  backend_.draw(job, stream);
}

SpeculationLayer SlotDecoder::speculation() const {
  return {backend_, emptyStep(), config_.max_drafts};
}

kernels::StepJob SlotDecoder::emptyStep() const {
  kernels::StepJob job;
  job.store = store_;
  job.shared_bias = {bias_.tensor().raw(), DataType::kFp32};
  return job;
}

SlotState SlotDecoder::state(Slot slot, Stream stream) const {
  requireTaken(slot);
  const SlotRecord record = readRecord(slot, stream);
  const size_t output =
      sizeof record + sizeof(int32_t) * (record.history.offset + record.prompt_length);
  return {toVector<int32_t>(part<int32_t>(slot, output, record.history.size - record.prompt_length),
                            stream),
          record.ending.status, record.ending.stop_word, record.cum_logprob};
}

uint64_t SlotDecoder::seed(Slot slot) const {
  requireTaken(slot);
  return seeds_[slot.index].value_or(0);
}

int32_t SlotDecoder::freeSlots() const {
  return static_cast<int32_t>(
      std::ranges::count_if(seeds_, [](const auto& seed) { return !seed; }));
}

Slot SlotDecoder::lowestFree() const {
  const auto free = std::ranges::find_if(seeds_, [](const auto& seed) { return !seed; });
  require(free != seeds_.end(), "no slot is free: max_slots is ", config_.max_slots);
  return {static_cast<int32_t>(free - seeds_.begin())};
}

void SlotDecoder::requireTaken(Slot slot) const {
  require(kernels::inRange(slot.index, config_.max_slots) && seeds_[slot.index].has_value(),
          "slot ", slot.index, " holds no request");
}

void SlotDecoder::requireEager(const char* call, Stream stream) const {
  require(config_.device == Device::kCpu || !gpu::isCapturing(stream), call,
          " cannot be captured in a graph: call it between replays");
}

template <class T>
Tensor SlotDecoder::part(Slot slot, size_t offset, int64_t count) const {
  return {placeOf(config_.device),
          dataTypeOf<T>(),
          {count},
          store_.memory + slot.index * store_.layout.size + offset};
}

SlotRecord SlotDecoder::readRecord(Slot slot, Stream stream) const {
  SlotRecord record;
  std::memcpy(&record, toVector<uint8_t>(part<uint8_t>(slot, 0, sizeof record), stream).data(),
              sizeof record);
  return record;
}

}  // namespace tokendraw
