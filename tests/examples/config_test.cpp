#include "gpt2/config.h"

#include "model_files.h"

namespace gpt2 {
namespace {

class ConfigTest : public ModelFiles {
 protected:
  Config readText(const std::string& text) const { return readConfig(write(kConfigFile, text)); }

  Config readWith(const std::string& key, const Json& value) const {
    Json config = smallConfig();
    config[key] = value;
    return readText(config.dump());
  }
};

TEST_F(ConfigTest, ReadsFieldsAndDefaults) {
  const Config config = readText(smallConfig().dump());
  EXPECT_EQ(config.vocab_size, 11);
  EXPECT_EQ(config.context_length, 16);
  EXPECT_EQ(config.mlp_width, 24);
  EXPECT_EQ(config.bos_id, 9);
  EXPECT_EQ(config.eos_id, 10);
  EXPECT_EQ(config.norm_epsilon, 1e-5F);
  EXPECT_TRUE(config.tied_head);
  EXPECT_EQ(readWith("n_inner", 7).mlp_width, 7);
  EXPECT_EQ(readWith("layer_norm_epsilon", 0.25).norm_epsilon, 0.25F);
  EXPECT_FALSE(readWith("tie_word_embeddings", false).tied_head);
}

TEST_F(ConfigTest, ReadsWhatWindowsSaves) {
  EXPECT_EQ(readText("\xEF\xBB\xBF\r\n" + smallConfig().dump() + "\r\n").width, 6);
}

TEST_F(ConfigTest, NamesTheFieldThatIsWrong) {
  const std::vector<std::pair<std::string, Json>> faults = {
      {"model_type", "llama"},
      {"model_type", nullptr},
      {"activation_function", "relu"},
      {"scale_attn_by_inverse_layer_idx", true},
      {"n_layer", nullptr},
      {"n_layer", 0},
      {"n_layer", "2"},
      {"n_layer", 2.5},
      {"n_embd", UINT64_MAX},
      {"n_head", 4},
      {"eos_token_id", 11},
      {"layer_norm_epsilon", -1}};
  for (const auto& fault : faults) {
    EXPECT_THAT([&] { readWith(fault.first, fault.second); }, blames(kConfigFile, fault.first));
  }
}

TEST_F(ConfigTest, SaysWhatAFileHoldsInstead) {
  EXPECT_THAT([&] { readConfig(folder_ / kConfigFile); }, blames(kConfigFile, "No such file"));
  EXPECT_THAT([&] { readConfig(folder_); }, blames(folder_, "not a regular file"));
  EXPECT_THAT([&] { readText(""); }, blames(kConfigFile, "empty"));
  EXPECT_THAT([&] { readText(R"({"n_layer": )"); }, blames(kConfigFile, "cut off"));
  EXPECT_THAT([&] { readText("[]"); }, blames(kConfigFile, "JSON object"));
  EXPECT_THAT([&] { readText("\n<!DOCTYPE html>"); }, blames(kConfigFile, "HTML"));
  EXPECT_THAT([&] { readText("version https://git-lfs.github.com/spec/v1\n"); },
              blames(kConfigFile, "Git LFS"));
}

}  // namespace
}  // namespace gpt2
