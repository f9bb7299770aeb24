#include "gpt2/model.h"

#include <random>

#include "model_files.h"

namespace gpt2 {
namespace {

using tokendraw::Device;
using Runs = std::vector<gpt2::Run>;

constexpr int32_t kSequences = 3;
constexpr int32_t kMaxLength = 8;

// Fits `smallConfig`.
std::string randomWeights() {
  Json header;
  std::vector<float> values;
  std::mt19937 random(1);
  const auto add = [&](const std::string& name, const std::vector<int64_t>& shape) {
    const size_t first = values.size();
    std::generate_n(std::back_inserter(values), tokendraw::Shape(shape).elements(),
                    [&] { return std::uniform_real_distribution<float>(-1, 1)(random); });
    header[name] = tensorEntry("F32", shape, {4 * first, 4 * values.size()});
  };
  const auto add_affine = [&](const std::string& name, const std::vector<int64_t>& shape) {
    add(name + ".weight", shape);
    add(name + ".bias", {shape.back()});
  };
  add("wte.weight", {11, 6});
  add("wpe.weight", {16, 6});
  add_affine("ln_f", {6});
  for (const std::string block : {"h.0.", "h.1."}) {
    add_affine(block + "ln_1", {6});
    add_affine(block + "ln_2", {6});
    add_affine(block + "attn.c_attn", {6, 18});
    add_affine(block + "attn.c_proj", {6, 6});
    add_affine(block + "mlp.c_fc", {6, 24});
    add_affine(block + "mlp.c_proj", {24, 6});
  }
  return safetensorsBytes(header, rawBytes(values));
}

std::vector<float> rowOf(const Tensor& hidden, int64_t row) {
  return tokendraw::toVector<float>(hidden.slice(row, 1));
}

class ModelTest : public ModelFiles, public testing::WithParamInterface<Device> {
 protected:
  void SetUp() override {
    if (GetParam() == Device::kCuda && !tokendraw::cudaAvailable()) {
      ASSERT_STRNE(std::getenv("TOKENDRAW_REQUIRE_GPU"), "1") << "no GPU";
      GTEST_SKIP() << "no GPU";
    }
    write(kConfigFile, smallConfig().dump());
    write(kWeightsFile, randomWeights());
    model_ = std::make_unique<Model>(folder_, GetParam(), kSequences, kMaxLength);
  }

  // Matches the hidden state that follows `tokens` when a new CPU model is fed them all at once.
  auto follows(const std::vector<int32_t>& tokens) const {
    Model fresh(folder_, Device::kCpu, 1, kMaxLength);
    return testing::Pointwise(testing::FloatNear(1e-4F),
                              rowOf(fresh.forward(Runs{{.tokens = tokens}}), 0));
  }

  std::unique_ptr<Model> model_;
};

TEST_P(ModelTest, MixesRunsOfAnyLengthAndOrder) {
  EXPECT_FALSE(model_->forward(Runs{{1, 0, {1, 2}, 0}}));
  const Tensor hidden = model_->forward(Runs{{2, 0, {7, 8, 9}, 2}, {0, 0, {4}, 0}, {1, 2, {3}, 1}});
  ASSERT_EQ(hidden.shape()[0], 3);
  EXPECT_THAT(rowOf(hidden, 0), follows({7, 8}));
  EXPECT_THAT(rowOf(hidden, 1), follows({7, 8, 9}));
  EXPECT_THAT(rowOf(hidden, 2), follows({1, 2, 3}));
  EXPECT_THAT(rowOf(hidden, 2), testing::Not(follows({5, 2, 3})));
}

TEST_P(ModelTest, GoesBackToAnEarlierPosition) {
  model_->forward(Runs{{0, 0, {1, 2, 3, 4}}});
  EXPECT_THAT(rowOf(model_->forward(Runs{{0, 2, {5}}}), 0), follows({1, 2, 5}));
  EXPECT_THROW(model_->forward(Runs{{0, 4, {6}}}), std::invalid_argument);
}

TEST_P(ModelTest, CopiesThePrefixOfASequence) {
  model_->forward(Runs{{1, 0, {1, 2, 3}}, {2, 0, {9, 9, 9}}});
  model_->copySequence(1, 2, 2);
  const Tensor hidden = model_->forward(Runs{{2, 2, {5}}, {1, 3, {4}}});
  EXPECT_THAT(rowOf(hidden, 0), follows({1, 2, 5}));
  EXPECT_THAT(rowOf(hidden, 1), follows({1, 2, 3, 4}));
}

TEST_P(ModelTest, PrefillsEachSharedPromptOnce) {
  const Tensor first = model_->prefill({{{4}, {1, 2, 3}}, {1, 0, 1}});
  EXPECT_EQ(model_->tokensFed(), 4);
  EXPECT_THAT(rowOf(first, 0), follows({1, 2, 3}));
  EXPECT_THAT(rowOf(first, 1), follows({4}));
  EXPECT_THAT(rowOf(first, 2), follows({1, 2, 3}));
  const Tensor next = model_->forward(Runs{{0, 3, {5}}, {1, 1, {6}}, {2, 3, {7}}});
  EXPECT_THAT(rowOf(next, 0), follows({1, 2, 3, 5}));
  EXPECT_THAT(rowOf(next, 1), follows({4, 6}));
  EXPECT_THAT(rowOf(next, 2), follows({1, 2, 3, 7}));
}

TEST_P(ModelTest, RefusedCallsChangeNothing) {
  model_->forward(Runs{{0, 0, {1, 2}}});
  const Runs faults = {{kSequences, 0, {1}}, {-1, 0, {1}},
                       {0, 0, {1}},          {1, 1, {1}},
                       {1, 0, {}},           {1, 0, {11}},
                       {1, 0, {1}, 2},       {1, 0, std::vector<int32_t>(kMaxLength + 1)}};
  for (const gpt2::Run& fault : faults) {
    EXPECT_THROW(model_->forward(Runs{{0, 0, {7}}, fault}), std::invalid_argument);
  }
  for (const SharedPrompts& fault : std::vector<SharedPrompts>{
           {{{7}}, {}}, {{{7}}, {0, 1}}, {{{7}}, {0, 0, 0, 0}}, {{{7}, {11}}, {0, 1}}}) {
    EXPECT_THROW(model_->prefill(fault), std::invalid_argument);
  }
  EXPECT_THROW(model_->copySequence(1, 0, 1), std::invalid_argument);
  EXPECT_THROW(model_->copySequence(0, kSequences, 1), std::invalid_argument);
  EXPECT_THAT(rowOf(model_->forward(Runs{{0, 2, {3}}}), 0), follows({1, 2, 3}));
}

INSTANTIATE_TEST_SUITE_P(Devices, ModelTest, testing::Values(Device::kCpu, Device::kCuda),
                         [](const auto& test) {
                           return test.param == Device::kCpu ? "cpu" : "cuda";
                         });

}  // namespace
}  // namespace gpt2
