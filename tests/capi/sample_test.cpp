#include "c_rig.h"

namespace tokendraw::test {
namespace {

TEST_ON_EACH_BACKEND(CSample);

Results sampleInC(Rig& rig, const Tensor& logits, const td_sample_params& params) {
  const auto rows = static_cast<size_t>(logits.shape()[0]);
  const Outputs outputs = rig.outputs(rows, 3);
  const td_logits c_logits = inC(logits);
  const td_outputs c_outputs = inC(outputs);
  EXPECT_OK(td_sample(&c_logits, &params, &c_outputs, nullptr));
  EXPECT_OK(td_synchronize(c_logits.device, nullptr));
  return download(outputs, rows);
}

TEST_P(CSample, EqualsCppInEachType) {
  td_sample_params params = defaults(td_sample_params_init);
  params.vocab_size = kVocab;
  params.temperature = 1.5F;
  params.top_k = 40;
  params.top_p = 0.9F;
  params.min_p = 0.05F;
  params.has_seed = true;
  params.seed = ~uint64_t{5};
  params.position = 9;
  const SampleParams same{kVocab, 1.5F, 40, 0.9F, 0.05F, ~uint64_t{5}, int64_t{9}};
  for (const DataType type : kLogitTypes) {
    const Tensor logits = rig_.logits(randomRows(16, 1), {.type = type, .padding = 5});
    EXPECT_EQ(sampleInC(rig_, logits, params), rig_.sample(logits, same, 3));
  }
}

TEST_P(CSample, TakesOneValuePerRow) {
  const SampleParams same{.temperature = rig_.put(Row{0, 2, 1, 1}),
                          .top_k = rig_.put(Ids{0, 5, 0, 0}),
                          .top_p = rig_.put(Row{1, 1, 0.5F, 1}),
                          .min_p = rig_.put(Row{0, 0, 0, 0.1F}),
                          .seed = rig_.put(std::vector<uint64_t>{1, 2, 3, 4}),
                          .position = rig_.put(std::vector<int64_t>{5, 6, 7, 8})};
  td_sample_params params = defaults(td_sample_params_init);
  params.temperatures = same.temperature.each.data<float>();
  params.top_ks = same.top_k.each.data<int32_t>();
  params.top_ps = same.top_p.each.data<float>();
  params.min_ps = same.min_p.each.data<float>();
  params.seeds = same.seed.value_or(0).each.data<uint64_t>();
  params.positions = same.position.value_or(0).each.data<int64_t>();
  const Tensor logits = rig_.logits(randomRows(4, 2));
  EXPECT_EQ(sampleInC(rig_, logits, params), rig_.sample(logits, same, 3));
}

TEST_P(CSample, ScoreReportsWhatSampleDid) {
  const td_sample_params params = defaults(td_sample_params_init);
  const Tensor logits = rig_.logits(randomRows(4, 3));
  const Results drawn = sampleInC(rig_, logits, params);
  const Outputs outputs = rig_.outputs(4, 3);
  const td_logits c_logits = inC(logits);
  const td_outputs c_outputs = inC(outputs);
  const int32_t* tokens = rig_.put(tokensOf(drawn)).data<int32_t>();
  EXPECT_OK(td_score(&c_logits, tokens, &params, &c_outputs, nullptr));
  EXPECT_EQ(download(outputs, 4), drawn);
  EXPECT_INVALID(td_score(&c_logits, nullptr, &params, &c_outputs, nullptr), "tokens");
}

TEST_P(CSample, RefusalsNameTheField) {
  const auto refused = [&](const char* text, const auto& spoil) {
    td_logits logits = inC(rig_.logits(randomRows(2, 4)));
    td_sample_params params = defaults(td_sample_params_init);
    td_outputs outputs = inC(rig_.outputs(2));
    spoil(logits, params, outputs);
    EXPECT_INVALID(td_sample(&logits, &params, &outputs, nullptr), text);
  };
  refused("logits.data", [](auto& logits, auto&, auto&) { logits.data = nullptr; });
  refused("logits.type", [](auto& logits, auto&, auto&) { logits.type = 3; });
  refused("logits.device", [](auto& logits, auto&, auto&) { logits.device = -1; });
  refused("logits.rows", [](auto& logits, auto&, auto&) { logits.rows = -1; });
  refused("params.size", [](auto&, auto& params, auto&) { params.size = 0; });
  refused("top_p", [](auto&, auto& params, auto&) { params.top_p = 2; });
  refused("position", [](auto&, auto& params, auto&) { params.has_seed = true; });
  refused("outputs.size",
          [](auto&, auto&, auto& outputs) { outputs.size = offsetof(td_outputs, top_logprobs); });
  refused("at least 2 rows", [](auto&, auto&, auto& outputs) { outputs.rows = 1; });
  refused("outputs.tokens", [](auto&, auto&, auto& outputs) { outputs.tokens = nullptr; });
}

}  // namespace
}  // namespace tokendraw::test
