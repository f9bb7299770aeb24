#include "gpt2/weights.h"

#include <string>

#include "gpt2/safetensors.h"

namespace gpt2 {

Weights loadWeights(const std::filesystem::path& path, const Config& config,
                    tokendraw::Allocator& allocator, tokendraw::Stream stream) {
  const Safetensors file(path);
  const std::string prefix = file.contains("transformer.wpe.weight") ? "transformer." : "";
  const auto load = [&](const std::string& name, const tokendraw::Shape& shape) {
    return file.load(prefix + name, shape, allocator, stream);
  };
  const auto affine = [&](const std::string& name, const tokendraw::Shape& shape) {
    return Affine{load(name + ".weight", shape), load(name + ".bias", {shape.extents().back()})};
  };
  const int64_t width = config.width;

  Weights weights;
  weights.token_embeddings = load("wte.weight", {config.vocab_size, width});
  weights.position_embeddings = load("wpe.weight", {config.context_length, width});
  for (int32_t layer = 0; layer < config.layers; ++layer) {
    const std::string block = "h." + std::to_string(layer);
    weights.blocks.push_back({.attention_norm = affine(block + ".ln_1", {width}),
                              .qkv = affine(block + ".attn.c_attn", {width, 3 * width}),
                              .attention_out = affine(block + ".attn.c_proj", {width, width}),
                              .mlp_norm = affine(block + ".ln_2", {width}),
                              .mlp_in = affine(block + ".mlp.c_fc", {width, config.mlp_width}),
                              .mlp_out = affine(block + ".mlp.c_proj", {config.mlp_width, width})});
  }
  weights.final_norm = affine("ln_f", {width});
  if (!config.tied_head || file.contains("lm_head.weight")) {
    weights.separate_head =
        file.load("lm_head.weight", {config.vocab_size, width}, allocator, stream);
  }
  return weights;
}

}  // namespace gpt2
