#include <algorithm>

#include "capi/beams.h"
#include "capi/edge.h"
#include "capi/request.h"
#include "capi/views.h"
#include "layers/arguments.h"
#include "layers/backend.h"
#include "tokendraw/dynamic_decode_layer.h"

using namespace tokendraw;
using namespace tokendraw::capi;

namespace {

/// The fields that C and C++ hold alike.
template <class From, class To>
void copyCapacities(const From& from, To& to) {
  to.vocab_size = from.vocab_size;
  to.max_slots = from.max_slots;
  to.max_length = from.max_length;
  to.max_top_logprobs = from.max_top_logprobs;
  to.max_end_ids = from.max_end_ids;
  to.max_word_tokens = from.max_word_tokens;
  to.max_biases = from.max_biases;
  to.max_drafts = from.max_drafts;
  to.max_beam_width = from.max_beam_width;
  to.threads = from.threads;
}

td_decoder_config defaultConfig() {
  td_decoder_config config{};
  copyCapacities(DecoderConfig(), config);
  return config;
}

DecoderConfig toConfig(const td_decoder_config& given, Device device, const Allocators& memory) {
  const auto bias = spanOf("bias", given.bias);
  DecoderConfig config{.device = device,
                       .bias = {bias.begin(), bias.end()},
                       .allocator = memory.own.get(),
                       .host_allocator = memory.host.get(),
                       .stream = given.stream,
                       .log_sink = toLogSink(given.log_sink)};
  copyCapacities(given, config);
  return config;
}

/// The fields that the inputs of a step, a draft and a verification share.
template <class Inputs>
StepInputs toStepInputs(const Inputs& given) {
  requireNotNegative("mask_count", given.mask_count);
  requireNotNegative("mask_pitch", given.mask_pitch);
  const Tensor logits = toTensor(given.logits);
  return {.logits = logits,
          .slots = perRowOf(logits, given.slots),
          .mask = {logits.place(), {given.mask_count, given.mask_pitch}, given.mask},
          .mask_rows = perRowOf(logits, given.mask_rows)};
}

DraftSampling toSampling(const td_draft_sampling& given) {
  DraftSampling sampling;
  if (given.has_temperature) sampling.temperature = given.temperature;
  if (given.has_top_k) sampling.top_k = given.top_k;
  if (given.has_top_p) sampling.top_p = given.top_p;
  if (given.has_min_p) sampling.min_p = given.min_p;
  return sampling;
}

Shape draftShape(int64_t requests, int32_t draft_width) {
  requireNotNegative("requests", requests);
  requireNotNegative("draft_width", draft_width);
  return {requests, draft_width};
}

DraftInputs toDraftInputs(const td_draft_inputs& given) {
  const StepInputs step = toStepInputs(given);
  return {.logits = step.logits,
          .slots = step.slots,
          .drafts = {step.logits.place(), draftShape(given.logits.rows, given.draft_width),
                     given.drafts},
          .index = given.index,
          .mask = step.mask,
          .mask_rows = step.mask_rows,
          .sampling = toSampling(given.sampling),
          .for_rejection = given.for_rejection};
}

td_lookup_inputs defaultLookup() {
  const LookupInputs defaults;
  td_lookup_inputs inputs{};
  inputs.min_ngram = defaults.min_ngram;
  inputs.max_ngram = defaults.max_ngram;
  return inputs;
}

LookupInputs toLookupInputs(const td_lookup_inputs& given, Place place) {
  const Shape drafts = draftShape(given.requests, given.draft_width);
  return {.slots = {place, {given.requests}, given.slots},
          .drafts = {place, drafts, given.drafts},
          .draft_counts = {place, {given.requests}, given.draft_counts},
          .min_ngram = given.min_ngram,
          .max_ngram = given.max_ngram};
}

/// Rows of logits as [requests, each, pitch].
Tensor byRequest(const char* name, const Tensor& rows, int64_t requests, int64_t each) {
  require(rows.shape()[0] == requests * each, name, ".rows must be ", requests * each, " (", each,
          " for each of ", requests, " requests), got ", rows.shape()[0]);
  return {rows.place(), rows.type(), {requests, each, rows.shape()[1]}, rows.raw()};
}

VerifyInputs toVerifyInputs(const td_verify_inputs& given) {
  const Shape drafts = draftShape(given.requests, given.draft_width);
  const StepInputs step = toStepInputs(given);
  const Place place = step.logits.place();
  VerifyInputs inputs{.logits = byRequest("logits", step.logits, drafts[0], drafts[1] + 1),
                      .slots = {place, {given.requests}, given.slots},
                      .drafts = {place, drafts, given.drafts},
                      .draft_counts = {place, {given.requests}, given.draft_counts},
                      .draft_parents = {place, drafts, given.draft_parents},
                      .mask = step.mask,
                      .mask_rows = step.mask_rows,
                      .draft_sampling = toSampling(given.draft_sampling)};
  if (given.draft_logits.data != nullptr || given.draft_logits.rows != 0) {
    const Tensor rows = toTensor(given.draft_logits, "draft_logits");
    inputs.draft_logits = byRequest("draft_logits", rows, drafts[0], drafts[1]);
  }
  return inputs;
}

VerifyOutputs toVerifyOutputs(const td_verify_outputs& given, const Tensor& logits) {
  const Place place = logits.place();
  const int64_t requests = logits.shape()[0];
  return {.positions = toOutputs(&required("outputs.positions", given.positions), place),
          .counts = {place, {requests}, given.counts},
          .status = {place, {requests}, given.status},
          .path = {place, {requests, logits.shape()[1]}, given.path}};
}

}  // namespace

struct td_decoder {
  td_decoder(const td_decoder_config& given, Device device)
      : place(placeOf(device)),
        memory(device, given.allocator, given.host_allocator),
        layer(toConfig(given, device, memory)) {}

  Place place;
  Allocators memory;
  DynamicDecodeLayer layer;
};

td_result td_decoder_config_init(td_decoder_config* config, size_t size) {
  return guarded([&] { writeSized("config", config, size, defaultConfig()); });
}

td_result td_decoder_create(const td_decoder_config* config, td_decoder** decoder) {
  return guarded([&] {
    required("decoder", decoder) = nullptr;
    const td_decoder_config given = readSized("config", config, defaultConfig());
    *decoder = new td_decoder(given, toDevice("config", given.device));
  });
}

void td_decoder_destroy(td_decoder* decoder) { delete decoder; }

td_result td_decoder_add(td_decoder* decoder, const td_request* request, td_stream stream,
                         int32_t* slot) {
  return guarded([&] {
    int32_t& taken = required("slot", slot);
    taken = required("decoder", decoder).layer.add(toRequest(request), stream).index;
  });
}

td_result td_decoder_release(td_decoder* decoder, int32_t slot, td_stream stream) {
  return guarded([&] { required("decoder", decoder).layer.release({slot}, stream); });
}

td_result td_decoder_fork(td_decoder* decoder, int32_t slot, const uint64_t* seed, td_stream stream,
                          int32_t* child) {
  return guarded([&] {
    int32_t& taken = required("child", child);
    const auto child_seed = seed != nullptr ? std::optional(*seed) : std::nullopt;
    taken = required("decoder", decoder).layer.fork({slot}, child_seed, stream).index;
  });
}

td_result td_decoder_roll_back(td_decoder* decoder, int32_t slot, int32_t count, td_stream stream) {
  return guarded([&] { required("decoder", decoder).layer.rollBack({slot}, count, stream); });
}

td_result td_decoder_append(td_decoder* decoder, int32_t slot, td_ids tokens, td_stream stream) {
  return guarded(
      [&] { required("decoder", decoder).layer.append({slot}, spanOf("tokens", tokens), stream); });
}

td_result td_decoder_step(td_decoder* decoder, const td_step_inputs* inputs,
                          const td_outputs* outputs, td_stream stream) {
  return guarded([&] {
    DecodeLayer& layer = required("decoder", decoder).layer;
    const StepInputs tensors = toStepInputs(readSized("inputs", inputs));
    layer.step(tensors, toOutputs(outputs, tensors.logits.place()), stream);
  });
}

td_result td_decoder_draft(td_decoder* decoder, const td_draft_inputs* inputs, td_stream stream) {
  return guarded([&] {
    required("decoder", decoder).layer.draft(toDraftInputs(readSized("inputs", inputs)), stream);
  });
}

td_result td_lookup_inputs_init(td_lookup_inputs* inputs, size_t size) {
  return guarded([&] { writeSized("inputs", inputs, size, defaultLookup()); });
}

td_result td_decoder_look_up_drafts(td_decoder* decoder, const td_lookup_inputs* inputs,
                                    td_stream stream) {
  return guarded([&] {
    td_decoder& handle = required("decoder", decoder);
    const td_lookup_inputs given = readSized("inputs", inputs, defaultLookup());
    handle.layer.lookUpDrafts(toLookupInputs(given, handle.place), stream);
  });
}

td_result td_decoder_verify(td_decoder* decoder, const td_verify_inputs* inputs,
                            const td_verify_outputs* outputs, td_stream stream) {
  return guarded([&] {
    DecodeLayer& layer = required("decoder", decoder).layer;
    const VerifyInputs tensors = toVerifyInputs(readSized("inputs", inputs));
    layer.verify(tensors, toVerifyOutputs(readSized("outputs", outputs), tensors.logits), stream);
  });
}

td_result td_decoder_state(const td_decoder* decoder, int32_t slot, td_stream stream,
                           td_slot_state* state, int32_t* tokens, size_t capacity) {
  return guarded([&] {
    const SlotState found = required("decoder", decoder).layer.state({slot}, stream);
    const size_t count = found.tokens.size();
    require(tokens == nullptr || capacity >= count, "capacity is ", capacity,
            ", and the output has ", count, " tokens");
    writeSized("state", state, required("state", state).size,
               {.size = sizeof(td_slot_state),
                .token_count = count,
                .status = static_cast<td_status>(found.status),
                .stop_word = found.stop_word,
                .cum_logprob = found.cum_logprob});
    if (tokens != nullptr) std::ranges::copy(found.tokens, tokens);
  });
}

td_result td_decoder_hypotheses(const td_decoder* decoder, int32_t slot, td_stream stream,
                                td_hypotheses* hypotheses) {
  return guarded([&] {
    writeHypotheses(required("decoder", decoder).layer.hypotheses({slot}, stream), hypotheses);
  });
}

td_result td_decoder_seed(const td_decoder* decoder, int32_t slot, uint64_t* seed) {
  return guarded([&] { required("seed", seed) = required("decoder", decoder).layer.seed({slot}); });
}

td_result td_decoder_free_slots(const td_decoder* decoder, int32_t* count) {
  return guarded(
      [&] { required("count", count) = required("decoder", decoder).layer.freeSlots(); });
}
