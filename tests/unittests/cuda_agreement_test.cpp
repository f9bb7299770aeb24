// The GPU's results equal the CPU's, bit for bit.
#include <numeric>
#include <set>

#include "support/cases.h"

namespace tokendraw::test {
namespace {

class CudaAgreement : public OnGpu {
 protected:
  /// One random batch, on the CPU and on the GPU.
  std::pair<Tensor, Tensor> freshLogits(int32_t vocab_size, int32_t batch) {
    cpu_.clear();
    gpu_.clear();
    const Layout layout = cases_.layout();
    const Rows distinct = cases_.rows(std::min(batch, 40), vocab_size, layout.type);
    Rows rows(batch);
    for (int32_t row = 0; row < batch; ++row) rows[row] = distinct[row % distinct.size()];
    return {cpu_.logits(rows, layout), gpu_.logits(rows, layout)};
  }

  void compareTemperatures(int32_t vocab_size, int32_t batch, int draws) {
    const auto [cpu_logits, gpu_logits] = freshLogits(vocab_size, batch);
    for (int draw = 0; draw < draws; ++draw) {
      const SampleParams params{
          .vocab_size = vocab_size,
          .temperature = draw == 1 ? 0 : cases_.sampling(vocab_size).temperature,
          .seed = cases_.bits(),
          .position = draw};
      ASSERT_EQ(gpu_.sampleTokens(gpu_logits, params), cpu_.sampleTokens(cpu_logits, params))
          << "V " << vocab_size << " batch " << batch << " T " << params.temperature.all;
    }
  }

  /// Draws from one random batch under `settings` sets of random parameters.
  void compare(int32_t vocab_size, int32_t batch, int settings) {
    compareOn(freshLogits(vocab_size, batch), vocab_size, batch, settings,
              [&] { return cases_.sampling(vocab_size); });
  }

  /// Kept sets from a few hundred tokens to most of the row.
  void compareFlat(int32_t vocab_size, int32_t batch, int settings) {
    const Layout layout = cases_.layout();
    Rows rows(batch, Row(vocab_size));
    for (Row& row : rows) {
      for (float& value : row)
        value = rounded(cases_.uniform(-2, 2) + cases_.uniform(-1, 1), layout.type);
    }
    compareOn(
        {cpu_.logits(rows, layout), gpu_.logits(rows, layout)}, vocab_size, batch, settings, [&] {
          return Request{
              .seed = cases_.bits(),
              .temperature = cases_.uniform(0.4F, 1.5F),
              .top_k = cases_.pick({0, 0, cases_.between(129, 1100)}),
              .top_p = cases_.pick({cases_.uniform(0.01F, 0.1F), cases_.uniform(0.1F, 1), 1.0F}),
              .min_p = cases_.pick({0.0F, 0.0F, cases_.uniform(0, 0.8F)})};
        });
  }

  template <class MakeRequest>
  void compareOn(const std::pair<Tensor, Tensor>& logits, int32_t vocab_size, int32_t batch,
                 int settings, MakeRequest make_request) {
    const auto& [cpu_logits, gpu_logits] = logits;
    for (int setting = 0; setting < settings && !HasFailure(); ++setting) {
      std::vector<Request> requests(batch);
      for (Request& request : requests) request = make_request();
      const SampleParams cpu_params = paramsOf(cpu_, requests, vocab_size);
      const SampleParams gpu_params = paramsOf(gpu_, requests, vocab_size);
      const int32_t top_width = cases_.pick({0, 0, 5, 5, 70, 1024}) % (vocab_size + 2);
      const Results expected = cpu_.sample(cpu_logits, cpu_params, top_width);
      const Results results = gpu_.sample(gpu_logits, gpu_params, top_width);
      const Ids tokens = gpu_.sampleTokens(gpu_logits, gpu_params);
      for (int32_t row = 0; row < batch; ++row) {
        ASSERT_EQ(results[row], expected[row])
            << "V " << vocab_size << " batch " << batch << " " << describe(requests[row]);
        ASSERT_EQ(tokens[row], expected[row].token)
            << "V " << vocab_size << " batch " << batch << " " << describe(requests[row]);
      }
      draws_ += batch;
    }
  }

  Cases cases_{1};
  Rig cpu_{Device::kCpu};
  Rig gpu_{Device::kCuda};
  int64_t draws_ = 0;
};

TEST_F(CudaAgreement, ForEveryClusterSize) {
  for (const int32_t batch : {3, 20, 40, 80, 140})
    compare(batch < unlessBrief(30, 4) ? 70001 : unlessBrief(17000, 8200), batch, 1);
}

TEST_F(CudaAgreement, ForManyShortRows) {
  for (const int32_t vocab_size : {1, 7, 257, 1000, 4096})
    compare(vocab_size, 515 + unlessBrief(vocab_size / 2, 0), 1);
}

TEST_F(CudaAgreement, ForStepsOfFewAndManyShortRows) {
  const auto step = [](Rig& rig, int32_t vocab_size, int32_t batch) {
    Cases cases(batch);
    DynamicDecodeLayer decoder(rig.config(vocab_size, batch));
    Ids slots(batch);
    for (int32_t& slot : slots) slot = decoder.add(cases.request(vocab_size, 64)).index;
    return rig.step(decoder, cases.rows(batch, vocab_size, DataType::kFp32), slots, {}, 20);
  };
  // One warp is narrower than the longest list, and 70 of the widest blocks crowd an H100.
  for (const auto& [vocab_size, batch] : {std::pair{200, 70}, {4096, 20}, {4096, 70}})
    EXPECT_EQ(step(gpu_, vocab_size, batch), step(cpu_, vocab_size, batch)) << vocab_size;
}

TEST_F(CudaAgreement, ForShortRowsThatCannotBeDrawnFrom) {
  Rows rows(600, Row(300, -kInf));
  rows[1][299] = 0;
  rows[2][299] = kInf;
  rows[3][299] = std::nanf("");
  std::vector<float> temperatures(rows.size(), 1);
  temperatures[4] = -1;
  const Tensor tokens = gpu_.put(Ids(rows.size(), -1));
  const Tensor status = gpu_.put(std::vector(rows.size(), Status::kIdle));
  sample(gpu_.logits(rows), {.temperature = gpu_.put(temperatures)}, {tokens, status});
  EXPECT_EQ(toVector<int32_t>(tokens.slice(0, 5)), (Ids{0, 299, 0, 0, 0}));
  using enum Status;
  EXPECT_THAT(
      toVector<Status>(status.slice(0, 5)),
      testing::ElementsAre(kNoCandidate, kRunning, kInvalidLogits, kInvalidLogits, kBadInput));
}

TEST_F(CudaAgreement, WithOnlyATemperature) {
  for (const auto& [vocab_size, batch] : {std::pair{1, 3},
                                          {1000, 300},
                                          {8190, 40},
                                          {30001, 20},
                                          {70001, 5},
                                          {70001, 20},
                                          {200003, 1}})
    compareTemperatures(vocab_size, batch, 4);
}

TEST_F(CudaAgreement, WithOnlyATemperatureWhereWarpsTakeManyTiles) {
  for (const auto& [vocab_size, batch] : {std::pair{4500, 300},
                                          {unlessBrief(32000, 9001), 140},
                                          {unlessBrief(70001, 30001), 40},
                                          {unlessBrief(400000, 20000), 67}})
    compareTemperatures(vocab_size, batch, unlessBrief(3, 1));
}

TEST_F(CudaAgreement, OnRacesTooCloseForRoughScores) {
  for (const auto& [vocab_size, batch] :
       {std::pair{900, 3}, {9000, 3}, {140000, 1}, {20000, 70}, {40000, 40}}) {
    // Neighbours, which share a thread of the first block or of another, and tokens far apart.
    for (const auto& [start, gap] : {std::pair{5, 1}, {vocab_size / 4, 1}, {5, vocab_size / 3}}) {
      Row row(vocab_size, 999);
      row[start] = row[start + gap] = 1000;
      row[start + 2 * gap] = std::nextafter(1000.0F, kInf);
      const Tensor cpu_logits = cpu_.logits(Rows(batch, row));
      const Tensor gpu_logits = gpu_.logits(Rows(batch, row));
      std::set<int32_t> winners;
      for (int32_t first = 0; first < 40; first += batch) {
        Ids positions(batch);
        std::ranges::iota(positions, first);
        const auto draw = [&](Rig& rig, const Tensor& logits) {
          return rig.sampleTokens(
              logits, {.temperature = 1e-4F, .seed = 3, .position = rig.put(positions)});
        };
        const Ids tokens = draw(gpu_, gpu_logits);
        ASSERT_EQ(tokens, draw(cpu_, cpu_logits)) << vocab_size << " " << start << " " << gap;
        winners.insert(tokens.begin(), tokens.end());
      }
      EXPECT_GT(winners.size(), 1);
    }
  }
}

TEST_F(CudaAgreement, GreedyTakesTheFirstOfTiesWhereverTheRowStarts) {
  for (const int32_t vocab_size : {5, 23, 9001, 200003}) {
    for (int32_t offset = 0; offset < 8; ++offset) {
      const Ids firsts{offset % vocab_size, vocab_size - 1 - offset % vocab_size,
                       cases_.between(0, vocab_size - 1)};
      for (const int32_t first : firsts) {
        Row row(vocab_size, 2);
        std::fill_n(row.begin(), first, 1);
        const Tensor logits = gpu_.logits({row}, {kLogitTypes[offset % 3], 0, offset});
        ASSERT_EQ(gpu_.sampleTokens(logits, {.temperature = 0}), Ids{first})
            << vocab_size << " " << offset;
      }
    }
  }
}

TEST_F(CudaAgreement, WithOnlyATemperatureOnRowsThatCannotBeDrawnFrom) {
  for (const size_t vocab_size : {300, 20000, 200000}) {
    Rows rows(5, Row(vocab_size, -kInf));
    rows[1].back() = rows[4].back() = 0;
    rows[2].back() = kInf;
    rows[3].back() = std::nanf("");
    rows[3][1] = 1;
    for (const auto& [temperature, batch] : {std::pair{0.0F, 1}, {0.0F, 5}, {1.0F, 1}, {1.0F, 5}}) {
      const Tensor tokens = gpu_.put(Ids(rows.size(), -1));
      const Tensor status = gpu_.put(std::vector(rows.size(), Status::kIdle));
      const Tensor logits = gpu_.logits(rows);
      const Tensor positions = gpu_.put(Ids{0, 0, 0, 0, -1});
      for (int32_t first = 0; first < 5; first += batch) {
        sample(logits.slice(first, batch),
               {.temperature = temperature, .seed = 1, .position = positions.slice(first, batch)},
               {tokens.slice(first, batch), status.slice(first, batch)});
      }
      EXPECT_THAT(toVector<int32_t>(tokens), testing::ElementsAre(0, vocab_size - 1, 0, 0, 0));
      using enum Status;
      EXPECT_THAT(
          toVector<Status>(status),
          testing::ElementsAre(kNoCandidate, kRunning, kInvalidLogits, kInvalidLogits, kBadInput));
    }
  }
}

TEST_F(CudaAgreement, WithOnlyATemperatureNoLateTileHidesAnInvalidLogit) {
  constexpr int32_t kVocabSize = 20003;
  Row hopeless(kVocabSize, -50);
  hopeless[0] = 50;
  Rows rows(70, hopeless);
  std::vector expected(rows.size(), Status::kRunning);
  for (size_t row = 0; row < 12; ++row) {
    rows[row][row < 2 ? kVocabSize - 1 : cases_.between(9000, kVocabSize - 1)] =
        row % 2 == 0 ? kNan : kInf;
    expected[row] = Status::kInvalidLogits;
  }
  rows.back().assign(kVocabSize, -kInf);
  expected.back() = Status::kNoCandidate;
  for (const Layout layout :
       {Layout{DataType::kFp32, 5}, {DataType::kBf16, 5}, {DataType::kFp16}}) {
    const Tensor tokens = gpu_.put(Ids(rows.size(), -1));
    const Tensor status = gpu_.put(std::vector(rows.size(), Status::kIdle));
    sample(gpu_.logits(rows, layout), {.vocab_size = kVocabSize}, {tokens, status});
    EXPECT_EQ(toVector<int32_t>(tokens), Ids(rows.size(), 0));
    EXPECT_EQ(toVector<Status>(status), expected);
  }
}

TEST_F(CudaAgreement, OnFlatRowsWithEveryKindOfCut) { compareFlat(40000, 12, 1); }

TEST_F(CudaAgreement, OnFlatRowsWithEveryKindOfCutAtScale) {
  for (const int32_t vocab_size : {5000, 50257, 151936}) {
    for (const int32_t batch : {4, 17, 64, 140}) compareFlat(vocab_size, batch, 400 / batch);
  }
}

TEST_F(CudaAgreement, WithOnlyATemperatureAtScale) {
  for (const int32_t vocab_size : {1000, 32000, 50257, 151936}) {
    for (const int32_t batch : {1, 1, 1, 2, 3, 4, 8, 8, 8, 17, 40, 140, 600})
      compareTemperatures(vocab_size, batch, 100);
  }
  for (const int32_t batch : {1, 40}) compareTemperatures(kMaxVocabSize, batch, 10);
}

TEST_F(CudaAgreement, OnRealVocabulariesAtScale) {
  for (const int32_t vocab_size : {32000, 50257, 151936, 262144}) {
    for (const int32_t batch : {1, 8, 17, 64, 130, 300})
      compare(vocab_size, batch, 400 / batch + 2);
  }
  compare(kMaxVocabSize, 12, 8);
}

TEST_F(CudaAgreement, OverAMillionDrawsAtScale) {
  while (draws_ < 1000000 && !HasFailure()) {
    compare(cases_.pick({cases_.between(1, 600), cases_.between(600, 6000)}), 2000, 10);
  }
}

}  // namespace
}  // namespace tokendraw::test
