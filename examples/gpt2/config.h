#pragma once

#include <cstdint>
#include <filesystem>

namespace gpt2 {

inline constexpr const char* kConfigFile = "config.json";

struct Config {
  int32_t vocab_size;
  int32_t context_length;
  int32_t layers;
  int32_t heads;
  int32_t width;
  int32_t mlp_width;
  float norm_epsilon;
  bool tied_head;  ///< Whether the token embeddings may serve as the LM head too.
  int32_t bos_id;
  int32_t eos_id;
};

/// Reads a config.json of transformers. Throws `FileError` unless it describes a GPT-2.
Config readConfig(const std::filesystem::path& path);

}  // namespace gpt2
