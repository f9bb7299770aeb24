// Beam search through slots.
#include <cmath>
#include <list>
#include <map>
#include <numeric>

#include "support/beam_host.h"
#include "support/reference.h"

namespace tokendraw::test {
namespace {

using testing::Each;
using testing::ElementsAre;

TEST_ON_EACH_BACKEND(Beams);

Ids parentsOf(const Results& results) {
  Ids parents;
  for (const Result& result : results) parents.push_back(result.parent);
  return parents;
}

std::vector<Ids> sequencesOf(const std::vector<Hypothesis>& hypotheses) {
  std::vector<Ids> sequences;
  sequences.reserve(hypotheses.size());
  for (const Hypothesis& hypothesis : hypotheses) sequences.push_back(hypothesis.tokens);
  return sequences;
}

void expectStepOf(const reference::BeamSearch& expected, const Results& results,
                  const Rows& logits) {
  for (int32_t beam = 0; beam < std::ssize(results); ++beam) {
    const Result& result = results[beam];
    ASSERT_EQ(std::pair(result.status, result.stop_word), expected.ending);
    if (beam >= std::ssize(expected.live)) {
      ASSERT_EQ(std::tuple(result.token, result.parent, result.cum_logprob),
                std::tuple(0, beam, -kInf));
      continue;
    }
    const auto& wanted = expected.live[beam];
    ASSERT_EQ(std::pair(result.token, result.parent),
              std::pair(wanted.tokens.back(), wanted.parent));
    ASSERT_NEAR(result.cum_logprob, wanted.sum, 1e-4 + 1e-5 * std::abs(wanted.sum));
    ASSERT_NEAR(result.sampled_logprob, wanted.logprobs.back(), 1e-4);
    ASSERT_NEAR(result.logprob, reference::logSoftmax(logits[wanted.parent])[result.token], 1e-4);
  }
}

/// Returns whether the whole search could be held to the reference.
bool searchAgainstReference(Rig& rig, DecodeLayer& decoder, const DecoderConfig& config,
                            const Request& request, const ToyModel& model, Layout layout) {
  Hosted hosted(decoder, request, model);
  reference::BeamSearch expected(request, config.max_length, config.bias);
  for (int step = 0; hosted.status == Status::kRunning && !testing::Test::HasFailure(); ++step) {
    const HostedRows rows({&hosted}, config.vocab_size);
    const Results results = rows.step(rig, decoder, layout);
    rows.follow(results);
    rig.clear();
    expected.step(model);
    if (expected.fragile) break;
    expectStepOf(expected, results, rows.logits);
    if (step % 4 == 1 || hosted.status != Status::kRunning) {
      EXPECT_TRUE(expected.matches(decoder.hypotheses(hosted.slot))) << "at step " << step;
    }
  }
  decoder.release(hosted.slot);
  return !expected.fragile;
}

TEST_P(Beams, RandomSearchesFollowTheReference) {
  Cases cases(1);
  int held = 0;
  for (const int32_t vocab_size : {2, 5, 11, 40, 300, 1500}) {
    DecoderConfig config = rig_.config(vocab_size, 40, 24);
    if (vocab_size % 5 == 0) config.bias = cases.chattyRow(vocab_size, DataType::kFp32);
    for (float& bias : config.bias) bias *= 0.1F;
    BeamSearchLayer decoder(config);
    // Requests that stay make the searches' slots lie apart.
    for (int i = 0; i < 30; ++i) decoder.add({});
    for (int32_t slot = 0; slot < 30; ++slot) {
      if (slot % 4 != 1) decoder.release({slot});
    }
    for (int round = 0; round < unlessBrief(60, 5) && !HasFailure(); ++round) {
      SCOPED_TRACE(testing::Message() << "V " << vocab_size << " round " << round);
      const Layout layout = cases.layout();
      const Request request =
          beamRequest(cases, vocab_size, cases.pick({2, 2, 3, 4, 5, 8, 13}), config.max_length);
      const ToyModel model{cases.bits(), vocab_size, layout.type, cases.oneIn(4)};
      held += searchAgainstReference(rig_, decoder, config, request, model, layout) ? 1 : 0;
    }
  }
  EXPECT_GE(held, unlessBrief(300, 15));
}

TEST_P(Beams, WideSearchesFollowTheReference) {
  Cases cases(2);
  int held = 0;
  for (int round = 0; round < unlessBrief(40, 5) && !HasFailure(); ++round) {
    const DecoderConfig config = rig_.config(cases.pick({9, 30, 200}), kMaxBeamWidth, 12);
    DynamicDecodeLayer decoder(config);
    Request request = beamRequest(cases, config.vocab_size,
                                  cases.pick({31, 33, 64, 100, kMaxBeamWidth}), config.max_length);
    request.max_new_tokens = 4;
    const ToyModel model{cases.bits(), config.vocab_size};
    held += searchAgainstReference(rig_, decoder, config, request, model, {}) ? 1 : 0;
  }
  EXPECT_GE(held, unlessBrief(10, 1));
}

TEST_P(Beams, LongSearchesKeepEachBeamsCountsAndNgrams) {
  Cases cases(3);
  const DecoderConfig config = rig_.config(20, 3, 150);
  DynamicDecodeLayer decoder(config);
  int held = 0;
  for (int round = 0; round < unlessBrief(12, 2); ++round) {
    const Request request{.prompt = cases.ids(9, 20),
                          .repetition_penalty = cases.pick({1.0F, 0.9F, 1.2F}),
                          .frequency_penalty = 0.01F,
                          .logit_bias = {{3, 0.5F}},
                          .no_repeat_ngram_size = cases.between(3, 6),
                          .beam_width = 3};
    held += searchAgainstReference(rig_, decoder, config, request, {cases.bits(), 20}, {}) ? 1 : 0;
  }
  EXPECT_GE(held, unlessBrief(6, 1));
}

TEST_P(Beams, AWidthThatCoversEveryPathIsAnExhaustiveSearch) {
  constexpr int32_t kVocabSize = 3;
  constexpr int32_t kEndId = 1;
  for (const float length_penalty : {0.0F, 1.0F, -0.5F, 2.0F}) {
    const ToyModel model{7, kVocabSize};
    const Request request{.end_ids = {kEndId},
                          .max_new_tokens = 6,
                          .beam_width = kMaxBeamWidth,
                          .length_penalty = length_penalty,
                          .early_stopping = EarlyStopping::kNever};
    std::multimap<double, Ids, std::greater<>> all;
    for (std::list<std::pair<Ids, double>> open(1); !open.empty(); open.pop_front()) {
      const auto& [output, sum] = open.front();
      if (std::ssize(output) == request.max_new_tokens ||
          (!output.empty() && output.back() == kEndId)) {
        all.emplace(sum / std::pow(output.size(), length_penalty), output);
        continue;
      }
      for (int32_t token = 0; const double logprob : reference::logSoftmax(model.logits(output))) {
        open.emplace_back(output, sum + logprob).first.push_back(token++);
      }
    }

    DynamicDecodeLayer decoder(rig_.config(kVocabSize, kMaxBeamWidth));
    Hosted hosted(decoder, request, model);
    while (hosted.status == Status::kRunning)
      hosted.follow(HostedRows({&hosted}, kVocabSize).step(rig_, decoder));
    const std::vector<Hypothesis> found = decoder.hypotheses(hosted.slot);
    ASSERT_EQ(all.size(), 127);
    ASSERT_EQ(found.size(), all.size());
    for (auto hypothesis = found.begin(); const auto& [score, tokens] : all) {
      EXPECT_EQ(hypothesis->tokens, tokens);
      EXPECT_NEAR(hypothesis++->score, score, 1e-4);
    }
  }
}

TEST_P(Beams, RequestsInABatchGoAsTheyDoAlone) {
  constexpr int32_t kVocabSize = 700;
  Cases cases(4);
  for (int round = 0; round < unlessBrief(6, 1); ++round) {
    DynamicDecodeLayer together(rig_.config(kVocabSize, 64, 20));
    DynamicDecodeLayer apart(rig_.config(kVocabSize, 64, 20));
    std::list<Hosted> batch;
    std::list<Hosted> singles;
    std::vector<Hosted*> order(3);
    for (int i = 0; i < 9; ++i) {
      const Request request = i % 3 == 0 ? cases.request(kVocabSize, 20)
                                         : beamRequest(cases, kVocabSize, cases.between(2, 9), 20);
      const ToyModel model{cases.bits(), kVocabSize, DataType::kFp32, cases.oneIn(3)};
      order.push_back(&batch.emplace_back(together, request, model));
      singles.emplace_back(apart, request, model);
    }
    for (int step = 0; step < 20; ++step) {
      std::ranges::shuffle(order, std::mt19937(cases.bits()));
      const HostedRows rows(order, kVocabSize);
      rows.follow(rows.step(rig_, together));
      for (Hosted& single : singles)
        single.follow(HostedRows({&single}, kVocabSize).step(rig_, apart));
      rig_.clear();
    }
    for (auto single = singles.begin(); const Hosted& hosted : batch) {
      EXPECT_EQ(hosted.outputs, single->outputs);
      const SlotState state = together.state(hosted.slot);
      EXPECT_NE(state.status, Status::kRunning);
      EXPECT_EQ(state.cum_logprob, apart.state(single->slot).cum_logprob);
      if (hosted.outputs.size() > 1) {
        EXPECT_EQ(together.hypotheses(hosted.slot), apart.hypotheses(single->slot));
      }
      ++single;
    }
  }
}

TEST_P(Beams, LengthCountsGeneratedTokensAlone) {
  // Ending after token 0 sums to -2. Five times token 1 and then the end sums to -3.
  DynamicDecodeLayer decoder(rig_.config(4, 2, 200));
  const Slot slot = decoder.add({.prompt = Ids(100, 0),
                                 .end_ids = {2},
                                 .max_new_tokens = 6,
                                 .beam_width = 2,
                                 .early_stopping = EarlyStopping::kNever});
  const Tensor mask = rig_.put(std::vector{0b0111U, 0b0111U}).view({2, 1});
  const auto only = [](int32_t token, float logprob) {
    Row row{-kInf, -kInf, -kInf, std::log1p(-std::exp(logprob))};
    row[token] = logprob;
    return row;
  };
  const Row first{-1, -0.5F, -kInf, std::log(1 - std::exp(-1.0F) - std::exp(-0.5F))};
  const auto step = [&](const Rows& rows) {
    return rig_.step(decoder, rows, {0, 0}, {.mask = mask});
  };
  EXPECT_THAT(tokensOf(step({first, first})), ElementsAre(1, 0));
  step({only(1, -0.5F), only(2, -1)});
  for (int i = 0; i < 3; ++i) step(Rows(2, only(1, -0.5F)));
  EXPECT_THAT(statusesOf(step(Rows(2, only(2, -0.5F)))), Each(Status::kEndId));
  const std::vector<Hypothesis> found = decoder.hypotheses(slot);
  ASSERT_THAT(sequencesOf(found), ElementsAre(Ids{1, 1, 1, 1, 1, 2}, Ids{0, 2}));
  EXPECT_NEAR(found[0].score, -0.5, 1e-5);
  EXPECT_NEAR(found[1].score, -1, 1e-5);
  EXPECT_EQ(decoder.tokens(slot), found[0].tokens);
}

TEST_P(Beams, SeveralEndIdsLeaveEnoughBeams) {
  DynamicDecodeLayer decoder(rig_.config(6));
  decoder.add({.end_ids = {1, 2, 3}, .beam_width = 2, .early_stopping = EarlyStopping::kNever});
  const Results results =
      rig_.step(decoder, Rows(2, logsOf({.04F, .3F, .3F, .3F, .05F, .01F})), {0, 0});
  EXPECT_THAT(tokensOf(results), ElementsAre(4, 0));
  EXPECT_THAT(statusesOf(results), Each(Status::kRunning));
}

TEST_P(Beams, TiesGoToTheLowerBeamAndThenTheLowerId) {
  DynamicDecodeLayer decoder(rig_.config(1000));
  decoder.add({.beam_width = 3});
  Row row(1000, -kInf);
  row[300] = row[900] = 1;
  EXPECT_THAT(tokensOf(rig_.step(decoder, Rows(3, Row(1000, 5)), {0, 0, 0})), ElementsAre(0, 1, 2));
  const Results results = rig_.step(decoder, Rows(3, row), {0, 0, 0});
  EXPECT_THAT(tokensOf(results), ElementsAre(300, 900, 300));
  EXPECT_THAT(parentsOf(results), ElementsAre(0, 0, 1));
}

TEST_P(Beams, FewerSequencesThanBeamsGiveFewerHypotheses) {
  DynamicDecodeLayer decoder(rig_.config(4));
  const Slot slot = decoder.add({.end_ids = {3}, .beam_width = 5});
  EXPECT_TRUE(decoder.hypotheses(slot).empty());
  // Rows of beams that are not live are never read.
  Rows rows(5, Row(4, kNan));
  rows[0] = {0, 1, -kInf, -kInf};
  rig_.step(decoder, rows, Ids(5, 0));
  rows[0] = rows[1] = {-kInf, -kInf, -kInf, 0};
  for (int repeat = 0; repeat < 2; ++repeat) {
    EXPECT_THAT(statusesOf(rig_.step(decoder, rows, Ids(5, 0))), Each(Status::kEndId));
    EXPECT_THAT(sequencesOf(decoder.hypotheses(slot)), ElementsAre(Ids{1, 3}, Ids{0, 3}));
  }
}

TEST_P(Beams, FailureStaysWithItsSearch) {
  DynamicDecodeLayer decoder(rig_.config(3));
  const Slot broken = decoder.add({.repetition_penalty = 1.5F, .beam_width = 2});
  const Slot stuck = decoder.add({.beam_width = 2});
  const Slot sound = decoder.add({.beam_width = 2});
  const Ids slots{0, 0, 2, 2, 4, 4};
  Rows rows(6, {2, 1, 0});
  rig_.step(decoder, rows, slots);
  rows[1][2] = kNan;
  rows[2] = rows[3] = rows[4] = Row(3, -kInf);
  for (int repeat = 0; repeat < 2; ++repeat) {
    EXPECT_THAT(statusesOf(rig_.step(decoder, rows, slots)),
                ElementsAre(Status::kInvalidLogits, Status::kInvalidLogits, Status::kNoCandidate,
                            Status::kNoCandidate, Status::kRunning, Status::kRunning));
  }
  EXPECT_THAT(sequencesOf(decoder.hypotheses(broken)), ElementsAre(Ids{0}, Ids{1}));
  EXPECT_TRUE(decoder.hypotheses(stuck).empty());
  EXPECT_EQ(decoder.tokens(sound), (Ids{1, 1, 0}));
}

TEST_P(Beams, MisplacedRowsCommitNothing) {
  DynamicDecodeLayer decoder(rig_.config(3));
  const Slot slot = decoder.add({.beam_width = 3});
  const Row row{2, 1, 0};
  for (const Ids& slots :
       {Ids{0}, Ids{0, 0}, Ids{0, 0, 0, 0}, Ids{0, 1, 2}, Ids{1, 1, 1}, Ids{0, 0, 7, 0}}) {
    EXPECT_THAT(statusesOf(rig_.step(decoder, Rows(slots.size(), row), slots)),
                Each(Status::kBadInput));
  }
  const StepInputs one_bad_mask{.mask_rows = rig_.put(Ids{-1, -1, 4})};
  EXPECT_THAT(statusesOf(rig_.step(decoder, Rows(3, row), {0, 0, 0}, one_bad_mask)),
              Each(Status::kBadInput));

  const Tensor status = rig_.put(Ids(1));
  decoder.verify(
      {rig_.logits({row, row}).view({1, 2, 3}), rig_.put(Ids{0}), rig_.put(Ids{0}).view({1, 1})},
      {rig_.outputs(2), rig_.put(Ids(1)), status});
  EXPECT_THAT(toVector<Status>(status), ElementsAre(Status::kBadInput));

  EXPECT_TRUE(decoder.hypotheses(slot).empty());
  EXPECT_THAT(tokensOf(rig_.step(decoder, Rows(3, row), {0, 0, 0})), ElementsAre(0, 1, 2));
}

TEST_P(Beams, BadRequestsAndCallsAreRefused) {
  DecoderConfig config = rig_.config(2000, 130);
  DynamicDecodeLayer decoder(config);
  EXPECT_REFUSED(decoder.add({.beam_width = 129}), "beam_width must be in [1, 128], got 129");
  EXPECT_REFUSED(decoder.add({.beam_width = 0}), "beam_width");
  EXPECT_REFUSED(decoder.add({.temperature = 0.7F, .beam_width = 2}), "temperature");
  EXPECT_REFUSED(decoder.add({.top_k = 5, .beam_width = 2}), "top_k");
  EXPECT_REFUSED(decoder.add({.top_p = 0.5F, .beam_width = 2}), "top_p");
  EXPECT_REFUSED(decoder.add({.min_p = 0.5F, .beam_width = 2}), "min_p");
  EXPECT_REFUSED(decoder.add({.top_logprobs = 1, .beam_width = 2}), "top_logprobs");
  EXPECT_REFUSED(decoder.add({.output = {1}, .beam_width = 2}), "output");
  EXPECT_REFUSED(decoder.add({.beam_width = 2, .length_penalty = kNan}), "length_penalty");
  EXPECT_REFUSED(decoder.add({.beam_width = 2, .diversity_rate = kInf}), "diversity_rate");
  EXPECT_REFUSED(
      decoder.add(
          {.stop_words = std::vector(1000, Ids{5}), .end_ids = Ids(9, 1), .beam_width = 128}),
      "candidates");
  EXPECT_REFUSED(TopKSamplingLayer(config).add({.beam_width = 2}), "no beam search");
  config.max_beam_width = 4;
  EXPECT_REFUSED(DynamicDecodeLayer(config).add({.beam_width = 5}), "max_beam_width is 4");
  EXPECT_EQ(decoder.freeSlots(), 130);

  const Slot slot = decoder.add({.beam_width = 128});
  EXPECT_REFUSED(decoder.add({.beam_width = 3}), "only 2 slots are free");
  EXPECT_REFUSED(decoder.fork(slot), "beam search");
  EXPECT_REFUSED(decoder.rollBack(slot, 0), "beam search");
  EXPECT_REFUSED(decoder.append(slot, Ids{1}), "beam search");
  EXPECT_REFUSED(decoder.release({5}), "holds no request");
  EXPECT_REFUSED(decoder.hypotheses(decoder.add({})), "no beam search");
  decoder.release(slot);
  EXPECT_EQ(decoder.freeSlots(), 129);
}

TEST_P(Beams, TheMostCandidatesAreAllConsidered) {
  // The best 896 tokens end, so the beams that go on are the last of the 1024 candidates.
  constexpr int32_t kEnding = 896;
  DecoderConfig config = rig_.config(unlessBrief(20000, 5000), kMaxBeamWidth);
  config.max_end_ids = kEnding;
  DynamicDecodeLayer decoder(config);
  Request request{.end_ids = Ids(kEnding),
                  .beam_width = kMaxBeamWidth,
                  .early_stopping = EarlyStopping::kNever};
  std::ranges::iota(request.end_ids, 0);
  decoder.add(request);
  Row row(config.vocab_size);
  for (size_t id = 0; id < row.size(); ++id) row[id] = -1e-3F * static_cast<float>(id);
  Ids expected(kMaxBeamWidth);
  std::ranges::iota(expected, kEnding);
  EXPECT_EQ(tokensOf(rig_.step(decoder, Rows(kMaxBeamWidth, row), Ids(kMaxBeamWidth, 0))),
            expected);
}

TEST_P(Beams, CacheIndirectionFollowsTheParents) {
  const auto table = [&](const Ids& values) { return rig_.put(values).view({7, 3}); };
  const Ids source{1, 0, 9, 2, 1, 9, 0, 2, 9, 5, 5, 5, 0, 8, 8, 1, 7, 7, 0, 0, 0};
  CacheIndirectionArgs args{table(source),
                            table(Ids(21, -7)),
                            rig_.put(Ids{4, 4, 4, kPaddingRow, 0, 0, 2}),
                            rig_.put(Ids{2, 2, 0, 99, 1, 1, 0}),
                            rig_.put(Ids{2, 2, 2, -5, 1, 1, 0}),
                            rig_.put(Ids{7})};
  updateCacheIndirection(rig_.device(), args);
  const Ids expected{0, 2, 0, 0, 2, 1, 1, 0, 2, -7, -7, -7, 1, 0, 7, 1, 1, 7, 0, 0, 0};
  EXPECT_EQ(toVector<int32_t>(args.target), expected);
  EXPECT_THAT(toVector<int32_t>(args.error), ElementsAre(0));

  for (const Ids& parents :
       {Ids{2, 2, 3, 0, 1, 1, 0}, Ids{2, 2, 0, 0, 1, 1, 1}, Ids{-1, 2, 0, 0, 1, 1, 0}}) {
    args.parents = rig_.put(parents);
    if (rig_.device() == Device::kCpu) {
      EXPECT_REFUSED(updateCacheIndirection(rig_.device(), args), "out of range");
    } else {
      updateCacheIndirection(rig_.device(), args);
      EXPECT_THAT(toVector<int32_t>(args.error), ElementsAre(1));
    }
    EXPECT_EQ(toVector<int32_t>(args.target), expected);
  }
  args.target = args.source;
  EXPECT_REFUSED(updateCacheIndirection(rig_.device(), args), "must not overlap");
}

}  // namespace
}  // namespace tokendraw::test
