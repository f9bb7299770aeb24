// Hands the tensors of a `Rig` to the C interface.
#pragma once

#include <memory>
#include <random>

#include "support/rig.h"
#include "tokendraw/c_api.h"

#define EXPECT_OK(call) EXPECT_EQ(call, TD_OK) << td_last_error()

#define EXPECT_INVALID(call, text)            \
  EXPECT_EQ(call, TD_ERROR_INVALID_ARGUMENT); \
  EXPECT_THAT(td_last_error(), testing::HasSubstr(text))

namespace tokendraw::test {

inline constexpr int32_t kVocab = 300;

inline Rows randomRows(size_t count, uint32_t seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0, 2);
  Rows rows(count, Row(kVocab));
  for (Row& row : rows) {
    for (float& logit : row) logit = normal(random);
  }
  return rows;
}

inline td_device inC(Device device) {
  return device == Device::kCuda ? TD_DEVICE_CUDA : TD_DEVICE_CPU;
}

inline td_ids inC(const Ids& ids) { return {ids.data(), ids.size()}; }

inline td_logits inC(const Tensor& logits) {
  const td_type type = logits.type() == DataType::kFp32   ? TD_TYPE_FP32
                       : logits.type() == DataType::kFp16 ? TD_TYPE_FP16
                                                          : TD_TYPE_BF16;
  return {logits.raw(), type, logits.place() == Place::kDevice ? TD_DEVICE_CUDA : TD_DEVICE_CPU,
          static_cast<int32_t>(logits.shape()[0]), logits.shape()[1]};
}

inline td_outputs inC(const Outputs& all) {
  td_outputs outputs{};
  outputs.size = sizeof outputs;
  outputs.rows = static_cast<int32_t>(all.tokens.elements());
  outputs.top_width = static_cast<int32_t>(all.top_ids.elements() / outputs.rows);
  const auto point = []<class T>(T*& to, const Tensor& from) { to = static_cast<T*>(from.raw()); };
  point(outputs.tokens, all.tokens);
  point(outputs.status, all.status);
  point(outputs.stop_words, all.stop_words);
  point(outputs.logprobs, all.logprobs);
  point(outputs.cum_logprobs, all.cum_logprobs);
  point(outputs.ranks, all.ranks);
  point(outputs.sampled_logprobs, all.sampled_logprobs);
  point(outputs.kept_sizes, all.kept_sizes);
  point(outputs.top_ids, all.top_ids);
  point(outputs.top_logprobs, all.top_logprobs);
  point(outputs.parents, all.parents);
  return outputs;
}

template <class Struct>
Struct sized() {
  Struct zeroed{};
  zeroed.size = sizeof zeroed;
  return zeroed;
}

template <class Struct>
Struct defaults(td_result (*init)(Struct*, size_t)) {
  Struct filled{};
  EXPECT_OK(init(&filled, sizeof filled));
  return filled;
}

inline td_decoder_config configFor(Device device) {
  td_decoder_config config = defaults(td_decoder_config_init);
  config.device = inC(device);
  config.vocab_size = kVocab;
  config.max_slots = 4;
  return config;
}

using CDecoder = std::unique_ptr<td_decoder, decltype(&td_decoder_destroy)>;

inline CDecoder create(const td_decoder_config& config) {
  td_decoder* decoder = nullptr;
  EXPECT_OK(td_decoder_create(&config, &decoder));
  return {decoder, td_decoder_destroy};
}

inline int32_t add(const CDecoder& decoder, const td_request& request, td_stream stream = nullptr) {
  int32_t slot = -1;
  EXPECT_OK(td_decoder_add(decoder.get(), &request, stream, &slot));
  return slot;
}

inline td_step_inputs inputsFor(Rig& rig, const Rows& rows, const Ids& slots) {
  auto inputs = sized<td_step_inputs>();
  inputs.logits = inC(rig.logits(rows));
  inputs.slots = rig.put(slots).data<int32_t>();
  return inputs;
}

inline Ids tokensOf(const CDecoder& decoder, int32_t slot, td_stream stream = nullptr) {
  auto state = sized<td_slot_state>();
  EXPECT_OK(td_decoder_state(decoder.get(), slot, stream, &state, nullptr, 0));
  Ids tokens(state.token_count);
  EXPECT_OK(td_decoder_state(decoder.get(), slot, stream, &state, tokens.data(), tokens.size()));
  return tokens;
}

}  // namespace tokendraw::test
