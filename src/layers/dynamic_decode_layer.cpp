#include "tokendraw/dynamic_decode_layer.h"

#include <array>
#include <utility>

#include "layers/batch_decoder.h"
#include "layers/slot_decoder.h"

namespace tokendraw {
namespace {

Layers compose(Filters filters) {
  Layers layers;
  layers.push_back(makePenaltyLayer());
  layers.push_back(makeBanLayer());
  layers.push_back(makeTemperatureLayer());
  layers.push_back(makeTopKLayer(filters.top_k));
  layers.push_back(makeTopPLayer(filters.top_p));
  layers.push_back(makeStopCriteriaLayer());
  layers.push_back(makeLogprobsLayer());
  layers.push_back(makeBeamLayer(filters.beams));
  return layers;
}

}  // namespace

const char* nameOf(Status status) {
  return std::array{"RUNNING",      "END_ID",         "STOP_WORD", "LENGTH",
                    "NO_CANDIDATE", "INVALID_LOGITS", "BAD_INPUT", "IDLE"}
      .at(static_cast<size_t>(status));
}

DecodeLayer::DecodeLayer(Filters filters, const DecoderConfig& config)
    : slots_(std::make_unique<SlotDecoder>(config, compose(filters))) {}

DecodeLayer::DecodeLayer(Filters filters, int32_t vocab_size, int32_t vocab_size_padded,
                         int32_t end_id, Stream stream, Allocator& allocator, LogSink log_sink)
    : batch_(std::make_unique<BatchDecoder>(vocab_size, vocab_size_padded, end_id, stream,
                                            allocator, std::move(log_sink), compose(filters))) {}

DecodeLayer::DecodeLayer(DecodeLayer&&) noexcept = default;
DecodeLayer& DecodeLayer::operator=(DecodeLayer&&) noexcept = default;
DecodeLayer::~DecodeLayer() = default;

SlotDecoder& DecodeLayer::slots() const {
  require(slots_ != nullptr, "this call needs a layer that was built from a DecoderConfig");
  return *slots_;
}

BatchDecoder& DecodeLayer::batch() const {
  require(batch_ != nullptr,
          "setup and forward need a layer that was not built from a DecoderConfig");
  return *batch_;
}

Slot DecodeLayer::add(const Request& request, Stream stream) {
  return slots().add(request, stream);
}

void DecodeLayer::release(Slot slot, Stream stream) { slots().release(slot, stream); }

Slot DecodeLayer::fork(Slot slot, std::optional<uint64_t> seed, Stream stream) {
  return slots().fork(slot, seed, stream);
}

void DecodeLayer::rollBack(Slot slot, int32_t count, Stream stream) {
  slots().rollBack(slot, count, stream);
}

void DecodeLayer::append(Slot slot, std::span<const int32_t> tokens, Stream stream) {
  slots().append(slot, tokens, stream);
}

void DecodeLayer::step(const StepInputs& inputs, const Outputs& outputs, Stream stream) {
  slots().step(inputs, outputs, stream);
}

void DecodeLayer::draft(const DraftInputs& inputs, Stream stream) {
  slots().speculation().draft(inputs, stream);
}

void DecodeLayer::lookUpDrafts(const LookupInputs& inputs, Stream stream) {
  slots().speculation().lookUp(inputs, stream);
}

void DecodeLayer::verify(const VerifyInputs& inputs, const VerifyOutputs& outputs, Stream stream) {
  slots().speculation().verify(inputs, outputs, stream);
}

SlotState DecodeLayer::state(Slot slot, Stream stream) const { return slots().state(slot, stream); }

std::vector<int32_t> DecodeLayer::tokens(Slot slot, Stream stream) const {
  return state(slot, stream).tokens;
}

std::vector<Hypothesis> DecodeLayer::hypotheses(Slot slot, Stream stream) const {
  return batch_ != nullptr ? batch_->hypotheses(slot.index) : slots().hypotheses(slot, stream);
}

uint64_t DecodeLayer::seed(Slot slot) const { return slots().seed(slot); }

int32_t DecodeLayer::freeSlots() const { return slots().freeSlots(); }

void DecodeLayer::setup(int32_t batch_size, int32_t beam_width, const TensorMap* args) {
  const TensorMap none;
  batch().setup(batch_size, beam_width, args != nullptr ? *args : none);
}

void DecodeLayer::forward(TensorMap* outputs, const TensorMap* inputs) {
  require(outputs != nullptr && inputs != nullptr, "forward needs both outputs and inputs");
  batch().forward(*outputs, *inputs);
}

void DecodeLayer::gather(TensorMap* outputs, const TensorMap* inputs) {
  require(outputs != nullptr && inputs != nullptr, "gather needs both outputs and inputs");
  batch().gather(*outputs, *inputs);
}

}  // namespace tokendraw
