// Inputs that have broken other samplers.
#include <cfloat>
#include <cmath>
#include <numeric>

#include "support/cases.h"
#include "support/reference.h"

namespace tokendraw::test {
namespace {

using testing::Each;
using testing::ElementsAre;

TEST_ON_EACH_BACKEND(SampleEdge);

/// Settings that between them take every path.
const std::vector<SampleParams>& everyPath() {
  static const std::vector<SampleParams> settings{
      {.temperature = 0.0F}, {}, {.top_k = 2, .top_p = 0.9F}, {.top_k = 2000}, {.top_p = 0.9F},
      {.min_p = 0.1F}};
  return settings;
}

Ids drawnSet(Rig& rig, const Row& row, const SampleParams& params) {
  Ids drawn;
  const std::vector<int64_t> counts = rig.frequencies(row, params, unlessBrief(2000, 300));
  for (int32_t id = 0; id < std::ssize(counts); ++id) {
    if (counts[id] > 0) drawn.push_back(id);
  }
  return drawn;
}

TEST_P(SampleEdge, ANanRowFailsAlone) {
  const Results results =
      rig_.sample({{0, 9, 0}, {kNan, kNan, kNan}, {9, 0, 0}}, {.top_k = 2, .top_p = 0.9F});
  EXPECT_THAT(tokensOf(results), ElementsAre(1, 0, 0));
  EXPECT_THAT(statusesOf(results),
              ElementsAre(Status::kRunning, Status::kInvalidLogits, Status::kRunning));
}

TEST_P(SampleEdge, OneNanOrInfinityAnywhereIsNoticed) {
  Cases cases(1);
  constexpr int32_t kVocabSize = 4099;
  for (const DataType type : kLogitTypes) {
    Rows rows = cases.rows(unlessBrief(40, 6), kVocabSize, type);
    for (Row& row : rows) {
      row[cases.pick({0, kVocabSize - 1, cases.between(0, kVocabSize - 1)})] =
          cases.pick({kNan, -kNan, kInf});
    }
    const Tensor logits = rig_.logits(rows, {type});
    for (const SampleParams& params : everyPath()) {
      const Outputs outputs = rig_.outputs(rows.size());
      sample(logits, params, {outputs.tokens, outputs.status});
      EXPECT_THAT(toVector<Status>(outputs.status), Each(Status::kInvalidLogits));
      EXPECT_THAT(toVector<int32_t>(outputs.tokens), Each(0));
      EXPECT_THAT(statusesOf(rig_.sample(logits, params)), Each(Status::kInvalidLogits));
    }
  }
}

TEST_P(SampleEdge, AllMaskedLeavesNoCandidate) {
  for (const SampleParams& params : everyPath()) {
    const Results results = rig_.sample({Row(3000, -kInf), Row(3000, -FLT_MAX)}, params, {}, 2);
    EXPECT_THAT(statusesOf(results), Each(Status::kNoCandidate));
    EXPECT_THAT(tokensOf(results), Each(0));
    EXPECT_THAT(results[1].top_ids, Each(-1));
  }
}

TEST_P(SampleEdge, FewerTokensThanK) {
  EXPECT_THAT(drawnSet(rig_, {-kInf, -kInf, 1.5F, -kInf}, {.top_k = 3}), ElementsAre(2));
  EXPECT_THAT(drawnSet(rig_, {-kInf, 0}, {}), ElementsAre(1));
}

TEST_P(SampleEdge, TinyTemperature) {
  for (const float temperature : {1e-4F, 1e-38F, 1e-45F}) {
    const Result result =
        rig_.sample({{10, 9}}, {.temperature = temperature}, {DataType::kFp16})[0];
    EXPECT_EQ(result.token, 0);
    EXPECT_EQ(result.sampled_logprob, 0);
    EXPECT_TRUE(reference::fits(rig_.frequencies({10, 9, 10}, {.temperature = temperature}, 2000),
                                {0.5, 0, 0.5}));
  }
}

TEST_P(SampleEdge, HugeK) {
  EXPECT_TRUE(
      reference::fits(rig_.frequencies({0, 0, 0}, {.top_k = 2147483647}, unlessBrief(9000, 900)),
                      std::vector(3, 1.0 / 3)));
}

TEST_P(SampleEdge, KAbove1024) {
  Row row(4096);
  for (size_t id = 0; id < row.size(); ++id) row[id] = static_cast<float>(id) * -1e-6F;
  const int32_t draws = unlessBrief(20000, 200);
  const std::vector<int64_t> counts = rig_.frequencies(row, {.top_k = 2000}, draws);
  EXPECT_TRUE(reference::fits(counts, reference::distribution(row, {.top_k = 2000})));
  EXPECT_NEAR(std::accumulate(counts.begin() + 1024, counts.end(), 0.0) / draws, 0.488,
              2.1 / std::sqrt(draws));
}

TEST_P(SampleEdge, OffsetsBeyond32BitsAtScale) {
  constexpr int64_t kRows = 16385;
  constexpr int64_t kVocabSize = 131072;
  const Buffer logits(rig_.allocator(), DataType::kFp16, {kRows, kVocabSize}, nullptr, true);
  fill(logits.tensor().view({1}, (kRows - 1) * kVocabSize + 7), Fp16{0x3c00});
  const Ids tokens = rig_.sampleTokens(logits.tensor(), {.temperature = 0.0F});
  EXPECT_EQ(tokens.back(), 7);
  EXPECT_EQ(std::ranges::count(tokens, 0), kRows - 1);
}

TEST_P(SampleEdge, OddSizesAtAnyAddress) {
  for (const int32_t vocab_size : {5, 264, unlessBrief(50257, 4201)}) {
    const Ids peaks{0, vocab_size - 1, vocab_size / 2, vocab_size - 2};
    Rows rows(peaks.size(), Row(vocab_size, -30));
    for (size_t row = 0; row < rows.size(); ++row) rows[row][peaks[row]] = 9;
    for (const DataType type : kLogitTypes) {
      for (const int32_t offset : {0, 1, 2, 7}) {
        const Tensor logits = rig_.logits(rows, {type, 0, offset});
        for (const SampleParams& params : everyPath())
          EXPECT_EQ(rig_.sampleTokens(logits, params), peaks);
      }
    }
  }
}

TEST_P(SampleEdge, PaddingCountsForNothing) {
  for (const float pad : {0.0F, kNan}) {
    const Result result =
        rig_.sample(rig_.logits({{-5, -4, -6, pad}}), {.vocab_size = 3, .temperature = 0.0F})[0];
    EXPECT_EQ(result.token, 1);
    EXPECT_NEAR(result.logprob, -0.4076, 1e-4);
  }
}

TEST_P(SampleEdge, TiesGoToTheLowerId) {
  EXPECT_THAT(tokensOf(rig_.sample(Rows(50, {1, 20, 20, 3}), {.top_k = 1}, {DataType::kBf16})),
              Each(1));
  EXPECT_THAT(drawnSet(rig_, {-0.0F, 0.0F, -0.0F, 0.0F}, {.temperature = 0.0F}), ElementsAre(0));
  EXPECT_THAT(drawnSet(rig_, Row(5000), {.top_k = 3}), ElementsAre(0, 1, 2));
}

TEST_P(SampleEdge, TopPBoundary) {
  EXPECT_THAT(drawnSet(rig_, {0, 0, 0, 0}, {.top_p = 0.5F}), ElementsAre(0, 1));
  EXPECT_THAT(drawnSet(rig_, {0, 0, 0, 0}, {.top_p = 0.51F}), ElementsAre(0, 1, 2));
  EXPECT_THAT(drawnSet(rig_, {0, 0, 0, 0}, {.top_p = 1e-9F}), ElementsAre(0));
  EXPECT_THAT(drawnSet(rig_, {0, 0, 0, 0, -9}, {.top_k = 4, .top_p = 0.5F}), ElementsAre(0, 1));
}

TEST_P(SampleEdge, MassNeverReachesP) {
  EXPECT_EQ(drawnSet(rig_, Row(41), {.top_p = 0.9999999F}).size(), 41);
  EXPECT_EQ(rig_.sample({Row(41)}, {.top_p = 0.9999999F})[0].kept_size, 41);
}

TEST_P(SampleEdge, TopPIsMeasuredAgainstWhatTopKKept) {
  EXPECT_THAT(drawnSet(rig_, logsOf({0.4F, 0.3F, 0.2F, 0.1F}), {.top_k = 2, .top_p = 0.55F}),
              ElementsAre(0));
}

TEST_P(SampleEdge, MinPOfOneKeepsTheTiesForBest) {
  EXPECT_THAT(drawnSet(rig_, {3, 2.9999F, 3}, {.min_p = 1.0F}), ElementsAre(0, 2));
}

TEST_P(SampleEdge, RareTokensAtScale) {
  Row row(131073, -20);
  row[0] = 0;
  const int64_t from_tail = 1000000 - rig_.frequencies(row, {}, 1000000)[0];
  EXPECT_NEAR(static_cast<double>(from_tail), 270, 4 * std::sqrt(270));
}

TEST_P(SampleEdge, TheTailCountsTowardsTopP) {
  Row row(131073, -20);
  row[0] = 0;
  const Request request{.seed = 1, .top_p = 0.9999F, .logprobs = true};
  const Result result = rig_.sample({row}, {.top_p = request.top_p, .seed = 1, .position = 0})[0];
  EXPECT_TRUE(reference::allows(result, row, row, request));
}

TEST_P(SampleEdge, RawAndSampledLogprobs) {
  const Outputs outputs = rig_.outputs(1);
  score(rig_.logits({{2, 1, 0}}), rig_.put(Ids{0}), {.temperature = 0.5F}, outputs);
  EXPECT_NEAR(download(outputs, 1)[0].logprob, -0.4076, 1e-4);
  EXPECT_NEAR(download(outputs, 1)[0].sampled_logprob, -0.1429, 1e-4);
}

TEST_P(SampleEdge, CloseRacesAreDecidedExactly) {
  // Each row gives two tokens scores that differ by about the resolution of fp32.
  Cases cases(2);
  Rows rows(300, Row(2000, -kInf));
  std::vector<Request> requests(rows.size());
  for (size_t row = 0; row < rows.size(); ++row) {
    const uint64_t seed = cases.bits();
    requests[row] = {.seed = seed, .top_k = cases.pick({0, 10})};
    const int32_t first = cases.between(0, 999);
    for (const int32_t id :
         {first, first + cases.pick({1, 8, 300, 1000}), first + cases.between(1, 1000)}) {
      rows[row][id] = static_cast<float>(std::log(reference::clock(seed, 0, id)));
    }
  }
  const Ids tokens = rig_.sampleTokens(rig_.logits(rows), paramsOf(rig_, requests, 2000));
  for (size_t row = 0; row < rows.size(); ++row) {
    ASSERT_TRUE(reference::allowsToken(tokens[row], rows[row], requests[row])) << row;
  }
}

TEST_P(SampleEdge, AWinnerAtTheEdgeOfTheNucleusIsDecidedExactly) {
  // Each row's p is the mass before its unfiltered winner, as nearly as fp32 can say it.
  Cases cases(3);
  constexpr int32_t kVocabSize = 40000;
  for (const size_t batch : {3, unlessBrief(40, 4), unlessBrief(150, 5)}) {
    Row row(kVocabSize);
    for (float& value : row) value = cases.uniform(-4, 0);
    const Tensor logits = rig_.logits(Rows(batch, row));
    std::vector<Request> requests(batch);
    for (Request& request : requests) request.seed = cases.bits();
    const Ids winners = rig_.sampleTokens(logits, paramsOf(rig_, requests, kVocabSize));
    const std::vector<double> chances = reference::distribution(row, {});
    for (size_t i = 0; i < batch; ++i) {
      double before = 0;
      for (int32_t id = 0; id < kVocabSize; ++id)
        before += row[id] > row[winners[i]] ? chances[id] : 0;
      requests[i].top_p = static_cast<float>(before);
    }
    const SampleParams params = paramsOf(rig_, requests, kVocabSize);
    const Ids tokens = rig_.sampleTokens(logits, params);
    EXPECT_EQ(tokens, tokensOf(rig_.sample(logits, params))) << "the kept set must not matter";
    EXPECT_TRUE(reference::allowsToken(tokens[0], row, requests[0]));
  }
}

TEST_P(SampleEdge, NoRowsIsNoWork) {
  EXPECT_NO_THROW(
      sample({placeOf(GetParam()), DataType::kFp32, {0, 10}, nullptr}, {.temperature = 0.0F}, {}));
}

}  // namespace
}  // namespace tokendraw::test
