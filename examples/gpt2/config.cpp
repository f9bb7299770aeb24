#include "gpt2/config.h"

#include "gpt2/json_fields.h"
#include "tokendraw/request.h"

namespace gpt2 {
namespace {

// Beyond any real model, and small enough that sizes derived from it fit 32 bits.
constexpr int32_t kMaxExtent = 1 << 20;

void requireGpt2(const Json& root) {
  requiredField(root, "model_type");
  requireSetting(root, "model_type", "gpt2");
  if (optionalField(root, "activation_function") != "gelu_pytorch_tanh") {  // The same function.
    requireSetting(root, "activation_function", "gelu_new");
  }
  requireSetting(root, "scale_attn_weights", true);
  requireSetting(root, "scale_attn_by_inverse_layer_idx", false);
  requireSetting(root, "add_cross_attention", false);
}

Config parseConfig(const Json& root) {
  requireGpt2(root);
  const auto integer = [&](const std::string& key, int32_t low, int32_t high) {
    return static_cast<int32_t>(integerIn(requiredField(root, key), key, low, high));
  };
  Config config = {};
  config.vocab_size = integer("vocab_size", 1, tokendraw::kMaxVocabSize);
  config.context_length = integer("n_positions", 1, kMaxExtent);
  config.layers = integer("n_layer", 1, kMaxExtent);
  config.heads = integer("n_head", 1, kMaxExtent);
  config.width = integer("n_embd", 1, kMaxExtent);
  config.mlp_width = optionalField(root, "n_inner").is_null() ? 4 * config.width
                                                              : integer("n_inner", 1, kMaxExtent);
  config.tied_head = optionalField(root, "tie_word_embeddings") != false;
  config.bos_id = integer("bos_token_id", 0, config.vocab_size - 1);
  config.eos_id = integer("eos_token_id", 0, config.vocab_size - 1);

  const Json epsilon = root.value("layer_norm_epsilon", Json(1e-5));
  if (!epsilon.is_number() || epsilon < 0 || epsilon > 1) {
    throw std::runtime_error("layer_norm_epsilon must be a number from 0 to 1");
  }
  config.norm_epsilon = epsilon.get<float>();
  if (config.width % config.heads != 0) throw std::runtime_error("n_head does not divide n_embd");
  return config;
}

}  // namespace

Config readConfig(const std::filesystem::path& path) {
  return readJson(path, MappedFile(path).bytes(), parseConfig);
}

}  // namespace gpt2
