#include <algorithm>
#include <string>

#include "capi/edge.h"
#include "capi/request.h"
#include "capi/views.h"
#include "layers/arguments.h"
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
                       .stream = given.stream};
  copyCapacities(given, config);
  if (given.log_sink.write != nullptr) {
    config.log_sink = [sink = given.log_sink](LogLevel level, std::string_view message) {
      sink.write(sink.user, static_cast<td_log_level>(level), std::string(message).c_str());
    };
  }
  return config;
}

StepInputs toInputs(const td_step_inputs* source) {
  const td_step_inputs given = readSized("inputs", source);
  requireNotNegative("mask_count", given.mask_count);
  requireNotNegative("mask_pitch", given.mask_pitch);
  const Tensor logits = toTensor(given.logits);
  return {.logits = logits,
          .slots = perRowOf(logits, given.slots),
          .mask = {logits.place(), {given.mask_count, given.mask_pitch}, given.mask},
          .mask_rows = perRowOf(logits, given.mask_rows)};
}

}  // namespace

struct td_decoder {
  td_decoder(const td_decoder_config& given, Device device)
      : memory(device, given.allocator, given.host_allocator),
        layer(toConfig(given, device, memory)) {}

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
    *decoder = new td_decoder(given, toDevice("config.device", given.device));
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
    const StepInputs tensors = toInputs(inputs);
    layer.step(tensors, toOutputs(outputs, tensors.logits.place()), stream);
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

td_result td_decoder_seed(const td_decoder* decoder, int32_t slot, uint64_t* seed) {
  return guarded([&] { required("seed", seed) = required("decoder", decoder).layer.seed({slot}); });
}

td_result td_decoder_free_slots(const td_decoder* decoder, int32_t* count) {
  return guarded(
      [&] { required("count", count) = required("decoder", decoder).layer.freeSlots(); });
}
