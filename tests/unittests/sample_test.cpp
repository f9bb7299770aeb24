#include <cmath>
#include <numeric>
#include <set>

#include "support/cases.h"
#include "support/reference.h"

namespace tokendraw::test {
namespace {

TEST_ON_EACH_BACKEND(Sample);

void checkRandomBatch(Rig& rig, Cases& cases, int32_t vocab_size, size_t batch) {
  const Layout layout = cases.layout();
  const int32_t top_width = cases.pick({0, 1, 5, 100, kMaxTopLogprobs});
  const Rows rows = cases.rows(batch, vocab_size, layout.type);
  std::vector<Request> requests(batch);
  for (Request& request : requests) request = cases.sampling(vocab_size);

  const Tensor logits = rig.logits(rows, layout);
  const SampleParams params = paramsOf(rig, requests, vocab_size);
  const Results results = rig.sample(logits, params, top_width);
  for (size_t row = 0; row < batch; ++row) {
    requests[row].logprobs = true;
    requests[row].top_logprobs = top_width;
    ASSERT_EQ(results[row].status, Status::kRunning);
    ASSERT_TRUE(reference::allows(results[row], rows[row], rows[row], requests[row]))
        << "V " << vocab_size << " row " << row << " " << describe(requests[row]);
  }
  ASSERT_EQ(rig.sampleTokens(logits, params), tokensOf(results)) << "V " << vocab_size;
  rig.clear();
}

TEST_P(Sample, MatchesTheReferenceOnSmallVocabularies) {
  Cases cases(1);
  for (int round = 0; round < unlessBrief(60, 20) && !HasFailure(); ++round) {
    const int32_t vocab_size = cases.pick({1, 2, 5, 255, 256, 257, 1000, cases.between(1, 6000)});
    checkRandomBatch(rig_, cases, vocab_size, cases.between(1, 40));
  }
}

TEST_P(Sample, MatchesTheReferenceOnLargeVocabularies) {
  Cases cases(2);
  for (const int32_t vocab_size : {32000, 50257, 151936})
    checkRandomBatch(rig_, cases, vocab_size, unlessBrief(24, 2));
  checkRandomBatch(rig_, cases, unlessBrief(kMaxVocabSize, 270000), unlessBrief(3, 1));
}

TEST_P(Sample, FrequenciesFollowTheReference) {
  Cases cases(3);
  Row row(700);
  for (float& value : row) value = cases.uniform(-3, 3);
  for (const Request& request : {Request{}, Request{.temperature = 0.4F}, Request{.top_k = 20},
                                 Request{.temperature = 1.5F, .top_p = 0.7F},
                                 Request{.top_k = 300, .top_p = 0.5F}, Request{.min_p = 0.3F}}) {
    EXPECT_TRUE(reference::fits(rig_.frequencies(row, paramsOf(request), unlessBrief(50000, 300)),
                                reference::distribution(row, request)))
        << describe(request);
  }
}

TEST_P(Sample, DrawsAtNeighbouringPositionsAndSeedsAreIndependent) {
  const size_t draws = unlessBrief(20000, 2000);
  constexpr size_t kTokens = 5;
  const Tensor logits = rig_.logits(Rows(draws, Row(kTokens)));
  std::vector<int64_t> counting(draws);
  std::ranges::iota(counting, 0);
  for (const SampleParams& params : {SampleParams{.seed = 7, .position = rig_.put(counting)},
                                     SampleParams{.seed = rig_.put(counting), .position = 7}}) {
    const Ids tokens = rig_.sampleTokens(logits, params);
    std::vector<int64_t> pairs(kTokens * kTokens);
    for (size_t i = 0; i < draws; i += 2) ++pairs[tokens[i] * kTokens + tokens[i + 1]];
    EXPECT_TRUE(reference::fits(pairs, std::vector(pairs.size(), 1.0 / (kTokens * kTokens))));
  }
}

// Users store seeds: these tokens may never change.
TEST_P(Sample, GivesTheKnownAnswers) {
  Row row(50257);
  for (uint32_t id = 0; id < row.size(); ++id)
    row[id] = static_cast<float>(id * 2654435761U >> 24) / 16;
  const Rows rows(6, row);
  const std::vector<uint64_t> seeds{0, 1, 42, 42, 0x123456789abcdef0, ~uint64_t{0}};
  const std::vector<int64_t> positions{0, 0, 5, 6, 100000, int64_t{1} << 40};
  const std::vector<std::pair<Request, Ids>> answers{
      {{}, {3731, 34344, 37582, 36917, 37980, 16986}},
      {{.temperature = 0.3F}, {3626, 23887, 37582, 36917, 37980, 2262}},
      {{.temperature = 2, .top_k = 50}, {754, 11323, 5168, 7896, 11933, 7752}},
      {{.temperature = 4, .top_p = 0.6F}, {9640, 30189, 30943, 11758, 37980, 16986}},
      {{.temperature = 8, .top_k = 9000, .top_p = 0.9F}, {9640, 24992, 37582, 11758, 37980, 16986}},
      {{.temperature = 3, .min_p = 0.5F}, {3731, 24992, 37582, 36917, 37980, 16986}}};
  for (auto [request, tokens] : answers) {
    SampleParams params = paramsOf(request);
    params.seed = rig_.put(seeds);
    params.position = rig_.put(positions);
    for (const DataType type : std::span(kLogitTypes).first(unlessBrief(3, 1)))
      EXPECT_EQ(tokensOf(rig_.sample(rows, params, {type})), tokens);
    request.seed = seeds[4];
    request.prompt.resize(positions[4]);
    EXPECT_TRUE(reference::allowsToken(tokens[4], row, request));
  }
}

TEST_P(Sample, ARowsResultDependsOnNothingAroundIt) {
  Cases cases(4);
  constexpr int32_t kVocabSize = 20000;
  for (int round = 0; round < unlessBrief(12, 3); ++round) {
    Row row = cases.row(kVocabSize, DataType::kFp16);
    for (float& value : row) value = rounded(rounded(value, DataType::kBf16), DataType::kFp16);
    const Request request = cases.sampling(kVocabSize);
    const Result alone = rig_.sample({row}, paramsOf(rig_, {request}, kVocabSize), {}, 3)[0];

    const int32_t batch = cases.pick({2, unlessBrief(40, 5), unlessBrief(150, 20)});
    const int32_t at = cases.between(0, batch - 1);
    const Layout layout = cases.layout();
    Rows rows(batch, cases.row(kVocabSize, layout.type));
    std::vector<Request> requests(batch, cases.sampling(kVocabSize));
    rows[at] = row;
    requests[at] = request;
    SampleParams params = paramsOf(rig_, requests, kVocabSize);
    params.threads = cases.between(1, 3);
    EXPECT_EQ(rig_.sample(rows, params, layout, 3)[at], alone) << describe(request);
    rig_.clear();
  }
}

TEST_P(Sample, WithoutASeedEachRowAndCallGetsAFreshOne) {
  const Tensor logits = rig_.logits(Rows(20, Row(10000)));
  const Ids first = rig_.sampleTokens(logits, {});
  EXPECT_GT(std::set(first.begin(), first.end()).size(), 10);
  EXPECT_NE(rig_.sampleTokens(logits, {}), first);
}

TEST_P(Sample, NeverWritesTheLogits) {
  const Row row = Cases(5).row(3000, DataType::kFp32);
  const Tensor logits = rig_.logits({row});
  rig_.sample(logits, {.temperature = 0.5F, .top_k = 40, .top_p = 0.9F}, 5);
  EXPECT_EQ(toVector<float>(logits), row);
}

TEST_P(Sample, ScoringADrawnTokenRepeatsItsResult) {
  Cases cases(6);
  constexpr int32_t kVocabSize = 9000;
  std::vector<Request> requests(60);
  for (Request& request : requests) request = cases.sampling(kVocabSize);
  const Tensor logits =
      rig_.logits(cases.rows(requests.size(), kVocabSize, DataType::kBf16), {DataType::kBf16});
  const SampleParams params = paramsOf(rig_, requests, kVocabSize);
  const Results drawn = rig_.sample(logits, params, 4);

  const Outputs outputs = rig_.outputs(requests.size(), 4);
  score(logits, rig_.put(tokensOf(drawn)), params, outputs);
  EXPECT_EQ(download(outputs, requests.size()), drawn);
}

TEST_P(Sample, ScoresTokensThatCouldNotBeDrawn) {
  const Tensor logits = rig_.logits(Rows(3, logsOf({0.5F, 0, 0.3F, 0.2F})));
  const Outputs outputs = rig_.outputs(3);
  score(logits, rig_.put(std::vector<int64_t>{2, 3, 1}), {.top_k = 2}, outputs);
  const Results results = download(outputs, 3);
  EXPECT_NEAR(results[0].sampled_logprob, std::log(0.3 / 0.8), 1e-6);
  EXPECT_NEAR(results[1].logprob, std::log(0.2), 1e-6);
  EXPECT_EQ(results[1].sampled_logprob, -kInf);
  EXPECT_EQ(results[1].rank, 3);
  EXPECT_EQ(results[2].logprob, -kInf);
  EXPECT_EQ(results[2].rank, 4);

  const Tensor alone = rig_.put(Row(3));
  score(logits, rig_.put(Ids{2, 3, 1}), {}, {.logprobs = alone});
  EXPECT_EQ(toVector<float>(alone), (Row{results[0].logprob, results[1].logprob, -kInf}));
}

}  // namespace
}  // namespace tokendraw::test
