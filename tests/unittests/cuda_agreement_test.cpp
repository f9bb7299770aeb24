// The GPU's results equal the CPU's, bit for bit.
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
      const SampleParams params{.vocab_size = vocab_size,
                                .temperature = cases_.sampling(vocab_size).temperature,
                                .seed = cases_.bits(),
                                .position = draw};
      ASSERT_EQ(gpu_.sampleTokens(gpu_logits, params), cpu_.sampleTokens(cpu_logits, params))
          << "V " << vocab_size << " batch " << batch << " T " << params.temperature.all;
    }
  }

  /// Draws from one random batch under `settings` sets of random parameters.
  void compare(int32_t vocab_size, int32_t batch, int settings) {
    const auto [cpu_logits, gpu_logits] = freshLogits(vocab_size, batch);
    for (int setting = 0; setting < settings && !HasFailure(); ++setting) {
      std::vector<Request> requests(batch);
      for (Request& request : requests) request = cases_.sampling(vocab_size);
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
  for (const int32_t batch : {3, 20, 40, 80, 140}) compare(batch < 30 ? 70001 : 17000, batch, 1);
}

TEST_F(CudaAgreement, ForManyShortRows) {
  for (const int32_t vocab_size : {1, 7, 257, 1000, 4096})
    compare(vocab_size, 515 + vocab_size / 2, 1);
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

TEST_F(CudaAgreement, WithOnlyATemperature) { compareTemperatures(70001, 20, 3); }

TEST_F(CudaAgreement, WithOnlyATemperatureAtScale) {
  for (const int32_t vocab_size : {1000, 50257, 151936}) {
    for (const int32_t batch : {1, 8, 8, 8, 8, 8, 17, 40, 140})
      compareTemperatures(vocab_size, batch, 100);
  }
  compareTemperatures(kMaxVocabSize, 40, 10);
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
