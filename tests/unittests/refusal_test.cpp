// Bad input is refused by name and changes nothing.
#include <functional>

#include "support/rig.h"

namespace tokendraw::test {
namespace {

using testing::ElementsAre;

TEST_ON_EACH_BACKEND(Refusal);

TEST_P(Refusal, OfRequests) {
  DecoderConfig config = rig_.config(4, 1, 8);
  config.max_biases = config.max_end_ids = 2;
  config.max_word_tokens = 3;
  DynamicDecodeLayer decoder(config);
  const auto expect_refused = [&](const Request& request, const std::string& field,
                                  const std::string& value) {
    EXPECT_THAT([&] { decoder.add(request); },
                testing::ThrowsMessage<Error>(
                    AllOf(testing::StartsWith(field), testing::HasSubstr(value))));
  };
  for (const int32_t id : {4, -1}) {
    const std::string value = "got " + std::to_string(id);
    expect_refused({.prompt = {0, id}}, "prompt", value);
    expect_refused({.output = {id, 0}}, "output", value);
    expect_refused({.logit_bias = {{id, 1}}}, "logit_bias", value);
    expect_refused({.bad_words = {{0}, {id}}}, "bad_words", value);
    expect_refused({.stop_words = {{0, id}}}, "stop_words", value);
    expect_refused({.end_ids = {id}}, "end_ids", value);
  }
  for (const auto& [number, value] : {std::pair(kNan, "nan"), {kInf, "inf"}}) {
    expect_refused({.temperature = number}, "temperature", value);
    expect_refused({.top_p = number}, "top_p", value);
    expect_refused({.min_p = number}, "min_p", value);
    expect_refused({.repetition_penalty = number}, "repetition_penalty", value);
    expect_refused({.presence_penalty = number}, "presence_penalty", value);
    expect_refused({.frequency_penalty = number}, "frequency_penalty", value);
    expect_refused({.logit_bias = {{0, number}}}, "logit_bias", value);
  }
  expect_refused({.temperature = -0.5F}, "temperature", "-0.5");
  expect_refused({.top_k = -2}, "top_k", "-2");
  expect_refused({.top_p = 1.5F}, "top_p", "1.5");
  expect_refused({.min_p = -0.25F}, "min_p", "-0.25");
  expect_refused({.repetition_penalty = 0}, "repetition_penalty", "got 0");
  expect_refused({.no_repeat_ngram_size = -1}, "no_repeat_ngram_size", "-1");
  expect_refused({.min_new_tokens = -1}, "min_new_tokens", "-1");
  expect_refused({.max_new_tokens = 0}, "max_new_tokens", "got 0");
  expect_refused({.top_logprobs = -1}, "top_logprobs", "-1");
  expect_refused({.top_logprobs = 21}, "top_logprobs", "max_top_logprobs is 20");
  expect_refused({.bad_words = {{1}, {}}}, "bad_words", "empty word at index 1");
  expect_refused({.stop_words = {{1, 1}, {1, 1}}}, "stop_words", "max_word_tokens is 3");
  expect_refused({.logit_bias = {{0, 1}, {1, 1}, {2, 1}}}, "logit_bias", "max_biases is 2");
  expect_refused({.end_ids = {0, 1, 2}}, "end_ids", "max_end_ids is 2");
  expect_refused({.prompt = Ids(8)}, "prompt", "max_length is 8");
  expect_refused({.prompt = Ids(4), .output = Ids(5)}, "output", "max_length is 8");

  // A request at every capacity still fits, in the one slot that none of the above took.
  const Slot slot = decoder.add({.prompt = Ids(7),
                                 .temperature = 0,
                                 .logit_bias = {{0, 1}, {3, 2}},
                                 .bad_words = {{0}, {1}, {2}},
                                 .stop_words = {{0}, {1}, {3}},
                                 .end_ids = {0, 1}});
  expect_refused({}, "no slot is free", "max_slots is 1");
  const Result result = rig_.step(decoder, {{9, 9, 9, 0}}, {slot.index})[0];
  EXPECT_EQ(std::tuple(result.token, result.status, result.stop_word),
            std::tuple(3, Status::kStopWord, 2));
}

TEST_P(Refusal, OfCallsOnSlots) {
  DynamicDecodeLayer decoder(rig_.config(4, 1));
  for (const Slot slot : {Slot{0}, Slot{1}, Slot{-1}}) {
    EXPECT_REFUSED(decoder.release(slot), "holds no request");
    EXPECT_REFUSED(decoder.fork(slot), "holds no request");
    EXPECT_REFUSED(decoder.rollBack(slot, 0), "holds no request");
    EXPECT_REFUSED(decoder.append(slot, Ids{1}), "holds no request");
    EXPECT_REFUSED(decoder.state(slot), "holds no request");
    EXPECT_REFUSED(decoder.seed(slot), "holds no request");
  }
  const Slot slot = decoder.add({});
  EXPECT_REFUSED(decoder.fork(slot), "no slot is free");
  EXPECT_REFUSED(decoder.rollBack(slot, -1), "count");
  EXPECT_REFUSED(decoder.append(slot, Ids({1, 4})), "tokens");
  EXPECT_REFUSED(decoder.setup(1, 1, nullptr), "DecoderConfig");
  EXPECT_EQ(decoder.tokens(slot), Ids{});
}

TEST_P(Refusal, OfConfigurations) {
  const auto build = [&](const std::function<void(DecoderConfig&)>& change) {
    DecoderConfig config = rig_.config(2);
    change(config);
    return DynamicDecodeLayer(config);
  };
  EXPECT_REFUSED(build([](auto& config) { config.vocab_size = 0; }), "vocab_size");
  EXPECT_REFUSED(build([](auto& config) { config.vocab_size = kMaxVocabSize + 1; }), "vocab_size");
  EXPECT_REFUSED(build([](auto& config) { config.max_slots = 0; }), "max_slots");
  EXPECT_REFUSED(build([](auto& config) { config.max_length = 1 << 30; }), "max_length");
  EXPECT_REFUSED(build([](auto& config) { config.max_top_logprobs = 1025; }), "max_top_logprobs");
  EXPECT_REFUSED(build([](auto& config) { config.bias = Row(3); }), "bias");
  EXPECT_REFUSED(build([](auto& config) { config.bias = Row(2, kInf); }), "bias");
  Allocator misplaced(GetParam() == Device::kCpu ? Place::kDevice : Place::kHost);
  EXPECT_REFUSED(build([&](auto& config) { config.allocator = &misplaced; }), "allocator");
}

TEST_P(Refusal, OfStepArguments) {
  DynamicDecodeLayer decoder(rig_.config(40));
  const Slot slot = decoder.add({});
  const Tensor logits = rig_.logits(Rows(2, Row(40)));
  const Tensor slots = rig_.put(Ids{slot.index, kPaddingRow});
  const Tensor words = rig_.put(Ids(8, -1));
  const Place elsewhere = GetParam() == Device::kCpu ? Place::kDevice : Place::kHost;
  const Outputs outputs = rig_.outputs(2);
  const auto step = [&](const StepInputs& inputs) { decoder.step(inputs, outputs); };
  EXPECT_REFUSED(step({{}, slots}), "logits is missing");
  EXPECT_REFUSED(step({logits.view({80}), slots}), "logits must have 2 axes");
  EXPECT_REFUSED(step({logits.view({2, 39}), slots}), "logits must have at least 40 columns");
  EXPECT_REFUSED(step({words.view({2, 4}), slots}), "logits must be fp32 or fp16 or bf16");
  EXPECT_REFUSED(step({{elsewhere, DataType::kFp32, {2, 40}, logits.raw()}, slots}),
                 "logits must be in");
  EXPECT_REFUSED(step({logits}), "slots is missing");
  EXPECT_REFUSED(step({logits, words}), "slots must have 2 elements");
  EXPECT_REFUSED(step({logits, slots, words.view({2, 1})}), "mask must have at least 2 columns");
  EXPECT_REFUSED(step({logits, slots, words.view({1, 2})}), "mask must have at least 2 rows");
  EXPECT_REFUSED(step({logits, slots, words.view({1, 2}), words}), "mask_rows");
  EXPECT_REFUSED(decoder.step({logits, slots}, {}), "outputs.tokens is missing");
  EXPECT_REFUSED(decoder.step({logits, slots}, {words.view({1})}),
                 "outputs.tokens must have at least 2 rows");
  EXPECT_REFUSED(decoder.step({logits, slots}, {.tokens = words, .logprobs = words}),
                 "outputs.logprobs must be fp32");
  EXPECT_EQ(decoder.tokens(slot), Ids{});
}

TEST_P(Refusal, OfStatelessArguments) {
  const Tensor logits = rig_.logits(Rows(2, {0, 9}));
  const auto draw = [&](const SampleParams& params) { return rig_.sample(logits, params); };
  EXPECT_REFUSED(draw({.vocab_size = 3}), "at least 3 columns");
  EXPECT_REFUSED(draw({.vocab_size = -1}), "vocab_size");
  EXPECT_REFUSED(draw({.temperature = -1.0F}), "temperature");
  EXPECT_REFUSED(draw({.temperature = rig_.put(Row(3))}), "temperature must have 2 elements");
  EXPECT_REFUSED(draw({.top_k = -2}), "top_k");
  EXPECT_REFUSED(draw({.top_k = rig_.put(Row(2))}), "top_k must be int32");
  EXPECT_REFUSED(draw({.top_p = kNan}), "top_p");
  EXPECT_REFUSED(draw({.min_p = 2.0F}), "min_p");
  EXPECT_REFUSED(draw({.seed = 1}), "position is missing");
  EXPECT_REFUSED(draw({.seed = 1, .position = -1}), "position");
  EXPECT_REFUSED(score(logits, {}, {}, {}), "tokens is missing");
}

TEST_P(Refusal, OfPerRowValuesWhereverTheyLie) {
  const Tensor logits = rig_.logits(Rows(2, {0, 99}));
  const Outputs outputs = rig_.outputs(2);
  const auto expect_second_row_bad = [&](const char* field, const std::function<void()>& call) {
    if (GetParam() == Device::kCpu) {
      EXPECT_REFUSED(call(), field);
      return;
    }
    call();
    EXPECT_THAT(toVector<Status>(outputs.status), ElementsAre(Status::kRunning, Status::kBadInput))
        << field;
    EXPECT_THAT(toVector<int32_t>(outputs.tokens), ElementsAre(1, 0)) << field;
  };
  const Tensor floats = rig_.put(Row{1, kNan});
  const Tensor integers = rig_.put(Ids{1, -2});
  expect_second_row_bad("temperature", [&] { sample(logits, {.temperature = floats}, outputs); });
  expect_second_row_bad("top_k", [&] { sample(logits, {.top_k = integers}, outputs); });
  expect_second_row_bad("top_p", [&] { sample(logits, {.top_p = floats}, outputs); });
  expect_second_row_bad("min_p", [&] { sample(logits, {.min_p = floats}, outputs); });
  expect_second_row_bad("position",
                        [&] { sample(logits, {.seed = 1, .position = integers}, outputs); });
  expect_second_row_bad("tokens", [&] { score(logits, integers, {}, outputs); });
  expect_second_row_bad("tokens", [&] { score(logits, rig_.put(Ids{1, 2}), {}, outputs); });
}

}  // namespace
}  // namespace tokendraw::test
