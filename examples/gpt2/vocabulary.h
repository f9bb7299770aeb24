#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace gpt2 {

/// The tables of a byte-level BPE tokenizer.
struct Vocabulary {
  struct Merge {
    int32_t rank;  ///< The lowest is applied first.
    int32_t result;
  };

  std::vector<std::string> token_bytes;  ///< By id.
  std::array<int32_t, 256> byte_ids;
  std::map<std::pair<int32_t, int32_t>, Merge> merges;
  /// Tokens such as <|endoftext|>, which are found in a text before it is split.
  std::vector<int32_t> added_ids;
};

/// Reads a tokenizer.json. Throws `FileError` unless it describes a tokenizer like GPT-2's.
Vocabulary readVocabulary(const std::filesystem::path& path);

}  // namespace gpt2
