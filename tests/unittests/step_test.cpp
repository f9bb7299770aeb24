#include <cmath>

#include "support/cases.h"
#include "support/reference.h"

namespace tokendraw::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using enum Status;

TEST_ON_EACH_BACKEND(Step);

/// A row whose best token is `best`.
Row favouring(int32_t best, int32_t vocab_size = 10) {
  Row row(vocab_size);
  row[best] = 5;
  return row;
}

/// Steps one slot through rows that favour `wishes`, and returns each result.
Results wish(Rig& rig, DecodeLayer& decoder, Slot slot, const Ids& wishes) {
  Results results;
  for (const int32_t best : wishes)
    results.push_back(rig.step(decoder, {favouring(best)}, {slot.index})[0]);
  return results;
}

TEST_P(Step, GivesTheTokensOfTheStatelessCall) {
  Cases cases(1);
  DynamicDecodeLayer decoder(rig_.config(2000));
  const Slot slot =
      decoder.add({.prompt = {1, 2, 3}, .seed = 42, .temperature = 1.2F, .top_p = 0.95F});
  for (int32_t position = 3; position < 20; ++position) {
    const Rows rows = cases.rows(1, 2000, DataType::kFp32);
    EXPECT_EQ(tokensOf(rig_.step(decoder, rows, {slot.index})),
              tokensOf(rig_.sample(
                  rows, {.temperature = 1.2F, .top_p = 0.95F, .seed = 42, .position = position})));
  }
}

TEST_P(Step, ASeedGivesTheSameTokensAloneInABatchAndAfterAMove) {
  const Row flat(1000);
  Request request{.prompt = {4}, .seed = 42, .repetition_penalty = 1.3F, .frequency_penalty = 2};
  DynamicDecodeLayer decoder(rig_.config(1000));
  const Slot alone = decoder.add(request);
  for (int i = 0; i < 12; ++i) rig_.step(decoder, {flat}, {alone.index});

  const Slot other = decoder.add({});
  Slot slot = decoder.add(request);
  for (int i = 0; i < 6; ++i)
    rig_.step(decoder, Rows(3, flat), {other.index, kPaddingRow, slot.index});
  request.output = decoder.tokens(slot);
  decoder.release(slot);
  decoder.release(other);
  slot = decoder.add(request);
  for (int i = 0; i < 6; ++i) rig_.step(decoder, Rows(2, flat), {slot.index, kPaddingRow});
  EXPECT_EQ(decoder.tokens(slot), decoder.tokens(alone));
}

TEST_P(Step, AFreshSeedCanBeReadAndRepeated) {
  DynamicDecodeLayer decoder(rig_.config(5000));
  const Slot first = decoder.add({});
  const Slot second = decoder.add({});
  const Slot again = decoder.add({.seed = decoder.seed(first)});
  EXPECT_NE(decoder.seed(first), decoder.seed(second));
  for (int i = 0; i < 4; ++i) rig_.step(decoder, Rows(3, Row(5000)), {0, 1, 2});
  EXPECT_EQ(decoder.tokens(again), decoder.tokens(first));
  EXPECT_NE(decoder.tokens(second), decoder.tokens(first));
}

TEST_P(Step, EndsInOrderAndThenRepeatsItsStatus) {
  DynamicDecodeLayer decoder(rig_.config(10, 8, 6));
  const auto run = [&](Request request, const Ids& wishes) {
    request.temperature = 0;
    const Slot slot = decoder.add(request);
    const Results results = wish(rig_, decoder, slot, wishes);
    const SlotState state = decoder.state(slot);
    EXPECT_EQ(results.back().status, state.status);
    EXPECT_EQ(results.back().stop_word, state.stop_word);
    return std::tuple(state.tokens, state.status, state.stop_word);
  };
  EXPECT_EQ(run({.stop_words = {{8, 2}}, .end_ids = {3, 2}, .max_new_tokens = 2}, {8, 2, 9}),
            std::tuple(Ids{8, 2}, kEndId, -1));
  EXPECT_EQ(run({.stop_words = {{7}, {8, 2}, {2}}, .max_new_tokens = 2}, {8, 2, 9}),
            std::tuple(Ids{8, 2}, kStopWord, 1));
  EXPECT_EQ(run({.max_new_tokens = 2}, {8, 2, 9}), std::tuple(Ids{8, 2}, kLength, -1));
  EXPECT_EQ(run({.prompt = {1, 1, 1, 1}}, {8, 2, 9}), std::tuple(Ids{8, 2}, kLength, -1));
  // A stop word does not reach into the prompt, and waits for the minimum length.
  EXPECT_EQ(run({.prompt = {8}, .stop_words = {{8, 2}}}, {2}), std::tuple(Ids{2}, kRunning, -1));
  EXPECT_EQ(run({.stop_words = {{2}}, .min_new_tokens = 2}, {2, 2}),
            std::tuple(Ids{2, 2}, kStopWord, 0));
  EXPECT_EQ(run({.end_ids = {2}, .min_new_tokens = 2}, {2, 2, 2}),
            std::tuple(Ids{0, 0, 2}, kEndId, -1));
}

TEST_P(Step, NothingAllowedEndsOnlyItsOwnRequest) {
  DynamicDecodeLayer decoder(rig_.config(3));
  const Slot stuck = decoder.add({.bad_words = {{2}}});
  const Slot other = decoder.add({});
  const StepInputs masks{.mask = rig_.put(Ids{0b100, ~0b011}).view({2, 1})};
  for (int i = 0; i < 2; ++i) {
    const Results results =
        rig_.step(decoder, Rows(2, {1, 2, 3}), {stuck.index, other.index}, masks);
    EXPECT_THAT(statusesOf(results), ElementsAre(kNoCandidate, kRunning));
  }
  EXPECT_EQ(decoder.tokens(stuck), Ids{});
  EXPECT_EQ(decoder.tokens(other), (Ids{2, 2}));
}

TEST_P(Step, AMaskHidesNoNan) {
  DynamicDecodeLayer decoder(rig_.config(3));
  decoder.add({});
  decoder.add({.logit_bias = {{1, -kInf}}});
  const Results results = rig_.step(decoder, {{1, kNan, 3}, {1, kInf, 3}}, {0, 1},
                                    {.mask = rig_.put(Ids{0b101, 0b101}).view({2, 1})});
  EXPECT_THAT(statusesOf(results), Each(kInvalidLogits));
}

TEST_P(Step, LongHistory) {
  DynamicDecodeLayer decoder(rig_.config(3, 2, 100001));
  Ids history(100000);
  for (size_t i = 0; i < history.size(); i += 2) history[i] = 1;
  decoder.add({.prompt = history, .temperature = 0, .repetition_penalty = 2});
  decoder.add({.output = history, .temperature = 0, .frequency_penalty = 1});
  const Results results = rig_.step(decoder, {{2, -2, 1.5F}, {50001.25F, 50001.75F, 1.5F}}, {0, 1});
  EXPECT_THAT(tokensOf(results), ElementsAre(2, 1));
}

TEST_P(Step, CountsGrowPastWhatAMarkHolds) {
  DynamicDecodeLayer decoder(rig_.config(2));
  const Slot slot = decoder.add({.temperature = 0, .frequency_penalty = 1});
  for (int i = 0; i < 42; ++i) rig_.step(decoder, {{39.5F, 0}}, {slot.index});
  Ids expected(40, 0);
  expected.insert(expected.end(), {1, 0});
  EXPECT_EQ(decoder.tokens(slot), expected);
}

TEST_P(Step, AReusedSlotKeepsNothing) {
  DynamicDecodeLayer decoder(rig_.config(10, 1));
  const Slot slot = decoder.add({.prompt = {3, 4},
                                 .temperature = 0,
                                 .repetition_penalty = 100,
                                 .presence_penalty = 9,
                                 .logit_bias = {{7, 5000}},
                                 .bad_words = {{3}},
                                 .stop_words = {{7, 7}},
                                 .end_ids = {4},
                                 .logprobs = true});
  EXPECT_EQ(wish(rig_, decoder, slot, {1, 1}).back().status, kStopWord);
  decoder.release(slot);

  EXPECT_EQ(decoder.add({.temperature = 0, .presence_penalty = 1}), slot);
  const Results results = wish(rig_, decoder, slot, {3, 4, 7, 7});
  EXPECT_THAT(statusesOf(results), Each(kRunning));
  EXPECT_EQ(decoder.tokens(slot), (Ids{3, 4, 7, 7}));
  EXPECT_EQ(decoder.state(slot).cum_logprob, 0);
}

TEST_P(Step, ABadRowCommitsNothing) {
  DynamicDecodeLayer decoder(rig_.config(10));
  for (int i = 0; i < 5; ++i) decoder.add({.temperature = 0});
  decoder.release({4});
  const StepInputs masks{.mask = rig_.put(Ids{-1}).view({1, 1}),
                         .mask_rows = rig_.put(Ids{-1, -1, -1, -1, -1, -1, -1, 1, -2, 0})};
  const Results results =
      rig_.step(decoder, Rows(10, favouring(6)), {0, 0, kPaddingRow, 8, -2, 4, 5, 1, 2, 3}, masks);
  EXPECT_THAT(statusesOf(results),
              ElementsAre(kBadInput, kBadInput, kIdle, kBadInput, kBadInput, kBadInput, kBadInput,
                          kBadInput, kBadInput, kRunning));
  EXPECT_THAT(tokensOf(results), ElementsAre(0, 0, 0, 0, 0, 0, 0, 0, 0, 6));
  for (const int32_t slot : {0, 1, 2}) {
    EXPECT_EQ(decoder.tokens({slot}), Ids{});
    EXPECT_EQ(decoder.state({slot}).status, kRunning);
  }
}

TEST_P(Step, RollingBackTooFarLosesNothing) {
  DynamicDecodeLayer decoder(rig_.config(10));
  const Slot slot = decoder.add({.prompt = {1, 2}, .output = {3}});
  if (GetParam() == Device::kCpu) {
    EXPECT_REFUSED(decoder.rollBack(slot, 2), "count is 2");
  } else {
    decoder.rollBack(slot, 2);
    EXPECT_EQ(decoder.state(slot).status, kBadInput);
    decoder.rollBack(slot, 0);
  }
  EXPECT_EQ(decoder.tokens(slot), Ids{3});
  EXPECT_EQ(decoder.state(slot).status, kRunning);
}

TEST_P(Step, FrequenciesFollowTheReferenceUnderEdits) {
  constexpr int32_t kBatch = 500;
  Request request{.prompt = {0, 1},
                  .output = {2, 2},
                  .temperature = 0.9F,
                  .top_p = 0.9F,
                  .repetition_penalty = 1.5F,
                  .presence_penalty = 0.3F,
                  .frequency_penalty = 0.2F,
                  .logit_bias = {{5, 1}},
                  .bad_words = {{2, 3}}};
  const Row row{1, -0.5F, 2, 3, 0.5F, 0, -1, 0.2F};
  DynamicDecodeLayer decoder(rig_.config(8, kBatch));
  std::vector<int64_t> counts(row.size());
  for (int round = 0; round < 10; ++round) {
    Ids slots;
    for (int32_t i = 0; i < kBatch; ++i) {
      request.seed = round * kBatch + i;
      slots.push_back(decoder.add(request).index);
    }
    for (const Result& result : rig_.step(decoder, Rows(kBatch, row), slots))
      ++counts[result.token];
    for (const int32_t slot : slots) decoder.release({slot});
  }
  EXPECT_TRUE(
      reference::fits(counts, reference::distribution(reference::process(row, request), request)));
}

TEST_P(Step, EachFilterLayerWorksAlone) {
  const Rows rows{Cases(2).chattyRow(300, DataType::kFp32)};
  const auto first_result = [&](DecodeLayer&& layer, const Request& request) {
    return rig_.step(layer, rows, {layer.add(request).index})[0];
  };
  const DecoderConfig config = rig_.config(300);
  const Request top_k{.seed = 1, .temperature = 3, .top_k = 9, .logprobs = true};
  const Request top_p{.seed = 1, .temperature = 3, .top_p = 0.7F, .logprobs = true};
  EXPECT_EQ(first_result(TopKSamplingLayer(config), top_k),
            first_result(DynamicDecodeLayer(config), top_k));
  EXPECT_EQ(first_result(TopPSamplingLayer(config), top_p),
            first_result(DynamicDecodeLayer(config), top_p));
  EXPECT_REFUSED(TopKSamplingLayer(config).add(top_p), "top_p");
  EXPECT_REFUSED(TopPSamplingLayer(config).add(top_k), "top_k");
}

TEST_P(Step, ResultsCanBeTakenOneStepLate) {
  DynamicDecodeLayer decoder(rig_.config(10));
  OutputBuffers buffers(GetParam(), 4, 2);
  const Tensor slots = rig_.put(Ids{decoder.add({.temperature = 0, .top_logprobs = 5}).index});
  EXPECT_REFUSED(buffers.take(), "fetch first");
  const Outputs* taken = nullptr;
  for (int32_t step = 1; step < 9; ++step) {
    decoder.step({rig_.logits({favouring(step)}), slots}, buffers.outputs());
    buffers.fetch();
    if (taken != nullptr) {
      EXPECT_EQ(taken->tokens.at<int32_t>(0), step - 2);
    }
    if (step == 1) continue;
    EXPECT_REFUSED(buffers.fetch(), "take one first");
    taken = &buffers.take();
    EXPECT_EQ(taken->tokens.at<int32_t>(0), step - 1);
    EXPECT_THAT(toVector<int32_t>(taken->top_ids.slice(0, 1)), ElementsAre(step - 1, 0));
  }
}

}  // namespace
}  // namespace tokendraw::test
