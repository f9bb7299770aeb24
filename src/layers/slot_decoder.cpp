#include "layers/slot_decoder.h"

#include <algorithm>
#include <utility>

#include "kernels/beams/tasks.h"
#include "kernels/slots/slot_tasks.h"
#include "kernels/slots/step_job.h"
#include "layers/beam_results.h"
#include "utils/logger.h"

namespace tokendraw {
namespace {

using kernels::SlotRecord;

constexpr int32_t kMaxCapacity = 1 << 24;

DecoderConfig checked(DecoderConfig config) {
  requireVocabSize(config.vocab_size);
  requireWithin("max_slots", config.max_slots, 1, kMaxCapacity);
  requireWithin("max_length", config.max_length, 1, kMaxCapacity);
  requireWithin("max_top_logprobs", config.max_top_logprobs, 0, kMaxTopLogprobs);
  requireWithin("max_end_ids", config.max_end_ids, 0, kMaxCapacity);
  requireWithin("max_word_tokens", config.max_word_tokens, 0, kMaxCapacity);
  requireWithin("max_biases", config.max_biases, 0, kMaxCapacity);
  requireWithin("max_drafts", config.max_drafts, 0, kMaxDrafts);
  requireWithin("max_beam_width", config.max_beam_width, 1, kMaxBeamWidth);
  requireNotNegative("threads", config.threads);
  require(config.bias.empty() || std::cmp_equal(config.bias.size(), config.vocab_size),
          "bias must be empty or have ", config.vocab_size, " values, got ", config.bias.size());
  for (int32_t id = 0; const float bias : config.bias) requireBias("bias", id++, bias);
  if (!config.bias.empty())
    config.bias.resize(size_t{kernels::kTileSize} * kernels::tileCount(config.vocab_size));
  return config;
}

kernels::SlotLayout layoutFor(const DecoderConfig& config) {
  // Two word lists with an end per token at most, an id and a value per bias, and the beams' slots.
  const int64_t list_values = config.max_end_ids + int64_t{4} * config.max_word_tokens +
                              int64_t{2} * config.max_biases + config.max_beam_width;
  const kernels::BeamSettings widest{config.max_beam_width};
  const auto candidates = static_cast<int32_t>(std::min<int64_t>(
      kernels::kMaxCandidates, widest.offered(config.max_end_ids, config.max_word_tokens)));
  return kernels::SlotLayout::of(config.vocab_size, config.max_length, list_values,
                                 config.max_biases, config.max_drafts,
                                 widest.width > 1 ? candidates : 0);
}

}  // namespace

// Ranks meet before any check, so that none refuses alone and leaves the others waiting.
SlotDecoder::SlotDecoder(DecoderConfig config, Layers layers)
    : SlotDecoder(Roster::gather(config), config, std::move(layers)) {}

SlotDecoder::SlotDecoder(Roster roster, DecoderConfig& config, Layers layers)
    : config_(checked(std::move(config))),
      layers_(std::move(layers)),
      allocator_("allocator", config_.allocator, placeOf(config_.device)),
      host_allocator_("host_allocator", config_.host_allocator, hostPlaceOf(config_.device)),
      backend_(config_.device, config_.vocab_size, config_.threads, *allocator_),
      store_{nullptr, layoutFor(config_), config_.max_slots, config_.vocab_size},
      slots_(*allocator_, DataType::kUint8, {store_.slots, store_.layout.size}, config_.stream,
             true),
      staging_(config_.device, *host_allocator_, store_.layout.steps),
      bias_(clone(Tensor::of(config_.bias), *allocator_, config_.stream)),
      image_(config_),
      tenants_(config_.max_slots) {
  if (!roster.shards.empty()) shards_.emplace(config_, std::move(roster), backend_, *allocator_);
  store_.memory = static_cast<std::byte*>(slots_.tensor().raw());
  synchronize(config_.device, config_.stream);
  Logger(config_.log_sink)
      .log(LogLevel::kDebug, "a decoder of " + std::to_string(store_.slots) + " slots takes " +
                                 std::to_string(store_.layout.size) + " bytes for each");
}

Slot SlotDecoder::add(const Request& request, Stream stream) {
  image_.clear();
  for (const auto& layer : layers_) layer->admit(request, image_);
  SlotRecord& record = image_.record;
  if (shards_) shards_->admit(request, record.sampling);
  const auto slots = lowestFree(record.rows);
  const kernels::Extent columns = image_.append(slots);
  // The history comes last, so that it can grow.
  record.history = image_.appendIds("prompt", request.prompt);
  record.prompt_length = record.history.size;
  record.history.size += image_.appendIds("output", request.output).size;
  record.seed = seedOrFresh(request.seed);

  const Slot slot{slots.front()};
  staging_.upload(part<uint8_t>(slot, 0).raw(), image_.bytes(), stream);
  if (record.mark_capacity > 0 || !request.output.empty()) {
    backend_.run(kernels::RewindTask{store_, slot.index, 0, true}, 1, stream);
  }
  if (record.rows > 1)
    backend_.run(kernels::StartSearchTask{store_, slot.index, columns, image_.beams}, 1, stream);
  for (const int32_t taken : slots) tenants_[taken] = {slot.index, record.rows, record.seed};
  return slot;
}

void SlotDecoder::release(Slot slot, Stream stream) {
  int32_t left = requireTaken(slot).width;
  requireEager("release", stream);
  fill(part<uint32_t>(slot, offsetof(SlotRecord, rows)), uint32_t{0}, stream);
  for (int32_t other = slot.index; left > 0; ++other) {
    if (tenants_[other].request != slot.index) continue;
    tenants_[other] = {};
    --left;
  }
}

Slot SlotDecoder::fork(Slot slot, std::optional<uint64_t> seed, Stream stream) {
  requireSequence("fork", slot);
  requireEager("fork", stream);
  const Slot child{lowestFree(1).front()};
  const uint64_t child_seed = seedOrFresh(seed);
  const int64_t state_bytes = store_.layout.nodes;
  copy(part<uint8_t>(child, 0, state_bytes), part<uint8_t>(slot, 0, state_bytes), stream);
  fill(part<uint64_t>(child, offsetof(SlotRecord, seed)), child_seed, stream);
  tenants_[child.index] = {child.index, 1, child_seed};
  return child;
}

void SlotDecoder::rollBack(Slot slot, int32_t count, Stream stream) {
  requireSequence("rollBack", slot);
  requireNotNegative("count", count);
  if (config_.device == Device::kCpu) {
    const int32_t generated = store_[slot.index].history().generated();
    require(count <= generated, "count is ", count, ", and the output has ", generated, " tokens");
  }
  backend_.run(kernels::RewindTask{store_, slot.index, count, false}, 1, stream);
}

void SlotDecoder::append(Slot slot, std::span<const int32_t> tokens, Stream stream) {
  requireSequence("append", slot);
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
  job.logits = shards_ ? shards_->checkLogits(inputs.logits)
                       : checkLogits(inputs.logits, config_.vocab_size, device);
  job.slots = Argument("slots", inputs.slots)
                  .required(job.logits.rows > 0)
                  .reachableBy(device)
                  .withElements(job.logits.rows)
                  .pointer<int32_t>();
  job.masks = checkMasks(inputs.mask, inputs.mask_rows, job.logits, device);
  Argument("outputs.tokens", outputs.tokens).required(job.logits.rows > 0);
  job.outputs = checkOutputs(outputs, job.logits.rows, device);
  if (shards_) return shards_->draw(job, stream);
  backend_.draw(job, stream);
}

SpeculationLayer SlotDecoder::speculation() const {
  return {backend_, emptyStep(), config_.max_drafts, shards_ ? &*shards_ : nullptr};
}

kernels::StepJob SlotDecoder::emptyStep() const {
  kernels::StepJob job;
  job.store = store_;
  job.shared_bias = {bias_.tensor().raw(), DataType::kFp32};
  return job;
}

SlotState SlotDecoder::state(Slot slot, Stream stream) const {
  if (requireTaken(slot).width > 1) {
    const kernels::Ending ending = readSearch(config_.device, store_, slot.index, stream).ending;
    const std::vector<Hypothesis> all = hypotheses(slot, stream);
    if (all.empty()) return {{}, ending.status, ending.stop_word, 0};
    return {all[0].tokens, ending.status, ending.stop_word, all[0].cum_logprob};
  }
  const SlotRecord record =
      download(config_.device, store_.part<SlotRecord>(slot.index, 0), 1, stream).front();
  const size_t output =
      sizeof record + sizeof(int32_t) * (record.history.offset + record.prompt_length);
  return {toVector<int32_t>(part<int32_t>(slot, output, record.history.size - record.prompt_length),
                            stream),
          record.ending.status, record.ending.stop_word, record.cum_logprob};
}

std::vector<Hypothesis> SlotDecoder::hypotheses(Slot slot, Stream stream) const {
  require(requireTaken(slot).width > 1, "slot ", slot.index, " holds no beam search");
  return readHypotheses(config_.device, store_, slot.index, *allocator_, stream);
}

uint64_t SlotDecoder::seed(Slot slot) const { return requireTaken(slot).seed; }

int32_t SlotDecoder::freeSlots() const {
  return static_cast<int32_t>(std::ranges::count(tenants_, -1, &Tenant::request));
}

std::span<const int32_t> SlotDecoder::lowestFree(int32_t count) {
  free_.clear();
  for (int32_t slot = 0; slot < config_.max_slots && std::ssize(free_) < count; ++slot) {
    if (tenants_[slot].request < 0) free_.push_back(slot);
  }
  require(!free_.empty(), "no slot is free: max_slots is ", config_.max_slots);
  require(std::ssize(free_) == count, "beam_width is ", count, ", and only ", free_.size(),
          " slots are free: max_slots is ", config_.max_slots);
  return free_;
}

const SlotDecoder::Tenant& SlotDecoder::requireTaken(Slot slot) const {
  require(
      kernels::inRange(slot.index, config_.max_slots) && tenants_[slot.index].request == slot.index,
      "slot ", slot.index, " holds no request");
  return tenants_[slot.index];
}

void SlotDecoder::requireSequence(const char* call, Slot slot) const {
  require(requireTaken(slot).width == 1, call, " cannot take the beam search in slot ", slot.index);
}

uint64_t SlotDecoder::seedOrFresh(std::optional<uint64_t> seed) {
  if (seed) return *seed;
  return shards_ ? shards_->freshSeed() : freshSeed();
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

}  // namespace tokendraw
