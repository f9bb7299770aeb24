#include "c_rig.h"

namespace tokendraw::test {
namespace {

TEST_ON_EACH_BACKEND(CSlots);

Results stepInC(Rig& rig, const CDecoder& decoder, const td_step_inputs& inputs) {
  const Outputs outputs = rig.outputs(inputs.logits.rows, 3);
  const td_outputs c_outputs = inC(outputs);
  EXPECT_OK(td_decoder_step(decoder.get(), &inputs, &c_outputs, nullptr));
  return download(outputs, inputs.logits.rows);
}

TEST_P(CSlots, EqualsCppWithEveryFieldSet) {
  DecoderConfig config = rig_.config(kVocab, 4, 4096);
  // Few likely tokens, so that penalties, bans and stops come into play.
  config.bias.resize(kVocab);
  std::fill_n(config.bias.begin(), 8, 8.0F);
  Request request{.prompt = {1, 2, 3},
                  .output = {4},
                  .temperature = 1.2F,
                  .top_k = 12,
                  .top_p = 0.95F,
                  .min_p = 0.02F,
                  .repetition_penalty = 1.1F,
                  .presence_penalty = 0.3F,
                  .frequency_penalty = 0.2F,
                  .logit_bias = {{9, 7.0F}},
                  .no_repeat_ngram_size = 3,
                  .bad_words = {{1, 0}},
                  .stop_words = {{5, 6}},
                  .end_ids = {7},
                  .min_new_tokens = 5,
                  .max_new_tokens = 10,
                  .top_logprobs = 2};

  td_decoder_config c_config = configFor(GetParam());
  c_config.bias = {config.bias.data(), config.bias.size()};
  const td_bias bias{9, 7.0F};
  const td_ids bad = inC(request.bad_words[0]);
  const td_ids stop = inC(request.stop_words[0]);
  td_request c_request = defaults(td_request_init);
  c_request.prompt = inC(request.prompt);
  c_request.output = inC(request.output);
  c_request.has_seed = true;
  c_request.temperature = 1.2F;
  c_request.top_k = 12;
  c_request.top_p = 0.95F;
  c_request.min_p = 0.02F;
  c_request.repetition_penalty = 1.1F;
  c_request.presence_penalty = 0.3F;
  c_request.frequency_penalty = 0.2F;
  c_request.logit_bias = {&bias, 1};
  c_request.no_repeat_ngram_size = 3;
  c_request.bad_words = {&bad, 1};
  c_request.stop_words = {&stop, 1};
  c_request.end_ids = inC(request.end_ids);
  c_request.min_new_tokens = 5;
  c_request.max_new_tokens = 10;
  c_request.top_logprobs = 2;

  DynamicDecodeLayer layer(config);
  const CDecoder decoder = create(c_config);
  std::vector<Status> endings;
  for (uint32_t round = 0; round < 100; ++round) {
    request.seed = c_request.seed = ~uint64_t{round};
    const Slot slot = layer.add(request);
    ASSERT_EQ(add(decoder, c_request), slot.index);
    for (uint32_t step = 0; step < 9; ++step) {
      const Rows rows = randomRows(2, 9 * round + step);
      const Ids slots{TD_PADDING_ROW, slot.index};
      ASSERT_EQ(stepInC(rig_, decoder, inputsFor(rig_, rows, slots)),
                rig_.step(layer, rows, slots, {}, 3));
    }
    const SlotState expected = layer.state(slot);
    auto state = sized<td_slot_state>();
    EXPECT_OK(td_decoder_state(decoder.get(), slot.index, nullptr, &state, nullptr, 0));
    EXPECT_STREQ(td_status_name(state.status), nameOf(expected.status));
    EXPECT_EQ(state.stop_word, expected.stop_word);
    EXPECT_EQ(state.cum_logprob, expected.cum_logprob);
    EXPECT_EQ(tokensOf(decoder, slot.index), expected.tokens);
    endings.push_back(expected.status);
    layer.release(slot);
    EXPECT_OK(td_decoder_release(decoder.get(), slot.index, nullptr));
    rig_.clear();
  }
  EXPECT_THAT(endings, testing::IsSupersetOf({Status::kEndId, Status::kStopWord, Status::kLength}));
}

TEST_P(CSlots, ForksRollsBackAndAppends) {
  const CDecoder decoder = create(configFor(GetParam()));
  const int32_t slot = add(decoder, defaults(td_request_init));
  EXPECT_OK(td_decoder_append(decoder.get(), slot, inC(Ids{4, 5, 6}), nullptr));
  const uint64_t given = ~uint64_t{0};
  int32_t child = -1;
  EXPECT_OK(td_decoder_fork(decoder.get(), slot, &given, nullptr, &child));
  EXPECT_OK(td_decoder_roll_back(decoder.get(), child, 2, nullptr));
  EXPECT_EQ(tokensOf(decoder, slot), (Ids{4, 5, 6}));
  EXPECT_EQ(tokensOf(decoder, child), Ids{4});

  uint64_t seed = 0;
  int32_t free_slots = 0;
  EXPECT_OK(td_decoder_seed(decoder.get(), child, &seed));
  EXPECT_OK(td_decoder_free_slots(decoder.get(), &free_slots));
  EXPECT_EQ(seed, given);
  EXPECT_EQ(free_slots, 2);

  auto state = sized<td_slot_state>();
  Ids room{-1, -1};
  EXPECT_INVALID(td_decoder_state(decoder.get(), slot, nullptr, &state, room.data(), room.size()),
                 "capacity is 2");
  EXPECT_EQ(room, (Ids{-1, -1}));
}

TEST_P(CSlots, AppliesMasks) {
  const CDecoder decoder = create(configFor(GetParam()));
  const td_request request = defaults(td_request_init);
  td_step_inputs inputs =
      inputsFor(rig_, randomRows(2, 1), {add(decoder, request), add(decoder, request)});
  const std::vector<uint32_t> mask = maskOf({299}, kVocab);
  inputs.mask = rig_.put(mask).data<uint32_t>();
  inputs.mask_count = 1;
  inputs.mask_pitch = static_cast<int32_t>(mask.size());
  const td_outputs outputs = inC(rig_.outputs(2));
  EXPECT_INVALID(td_decoder_step(decoder.get(), &inputs, &outputs, nullptr), "mask");
  inputs.mask_rows = rig_.put(Ids{0, 0}).data<int32_t>();
  EXPECT_EQ(tokensOf(stepInC(rig_, decoder, inputs)), (Ids{299, 299}));
}

TEST_P(CSlots, OutputBuffersAreTakenLate) {
  const CDecoder decoder = create(configFor(GetParam()));
  td_request request = defaults(td_request_init);
  request.temperature = 0;
  request.top_logprobs = 2;
  const int32_t slot = add(decoder, request);
  auto config = sized<td_output_buffers_config>();
  config.device = inC(GetParam());
  config.rows = 1;
  config.top_logprobs = 2;
  td_output_buffers* buffers = nullptr;
  EXPECT_OK(td_output_buffers_create(&config, &buffers));
  auto outputs = sized<td_outputs>();
  EXPECT_OK(td_output_buffers_outputs(buffers, &outputs));
  for (uint32_t step = 0; step < 2; ++step) {
    const td_step_inputs inputs = inputsFor(rig_, randomRows(1, step), {slot});
    EXPECT_OK(td_decoder_step(decoder.get(), &inputs, &outputs, nullptr));
    EXPECT_OK(td_output_buffers_fetch(buffers, nullptr));
  }
  EXPECT_INVALID(td_output_buffers_fetch(buffers, nullptr), "already waiting");

  td_outputs host{};
  EXPECT_INVALID(td_output_buffers_take(buffers, &host), "outputs.size");
  host.size = sizeof host;
  const Ids tokens = tokensOf(decoder, slot);
  ASSERT_EQ(tokens.size(), 2U);
  for (const int32_t token : tokens) {
    ASSERT_EQ(td_output_buffers_take(buffers, &host), TD_OK);
    EXPECT_EQ(host.top_width, 2);
    EXPECT_EQ(host.tokens[0], token);
    EXPECT_EQ(host.top_ids[0], token);
    EXPECT_EQ(host.top_logprobs[0], host.logprobs[0]);
  }
  EXPECT_INVALID(td_output_buffers_take(buffers, &host), "nothing to take");
  td_output_buffers_destroy(buffers);
}

}  // namespace
}  // namespace tokendraw::test
