#pragma once

#include <filesystem>
#include <vector>

#include "gpt2/config.h"
#include "tokendraw/memory.h"

namespace gpt2 {

inline constexpr const char* kWeightsFile = "model.safetensors";

/// A layer norm's gain [width], or a linear map's matrix [inputs, outputs], with its bias.
struct Affine {
  tokendraw::Buffer weight;
  tokendraw::Buffer bias;
};

struct Block {
  Affine attention_norm;
  Affine qkv;
  Affine attention_out;
  Affine mlp_norm;
  Affine mlp_in;
  Affine mlp_out;
};

/// All in fp32.
struct Weights {
  tokendraw::Buffer token_embeddings;     ///< [vocab_size, width]
  tokendraw::Buffer position_embeddings;  ///< [context_length, width]
  std::vector<Block> blocks;
  Affine final_norm;
  tokendraw::Buffer separate_head;

  /// [vocab_size, width]
  const tokendraw::Tensor& head() const {
    return separate_head.tensor() ? separate_head.tensor() : token_embeddings.tensor();
  }
};

/// Throws `FileError` if a tensor is missing or does not fit `config`.
Weights loadWeights(const std::filesystem::path& path, const Config& config,
                    tokendraw::Allocator& allocator, tokendraw::Stream stream);

}  // namespace gpt2
