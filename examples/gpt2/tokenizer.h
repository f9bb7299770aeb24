#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gpt2/vocabulary.h"

namespace gpt2 {

inline constexpr const char* kTokenizerFile = "tokenizer.json";

/// GPT-2's byte-level BPE. Threads may share it.
class Tokenizer {
 public:
  explicit Tokenizer(const std::filesystem::path& path) : vocabulary_(readVocabulary(path)) {}

  /// Throws `std::invalid_argument` if the text is not UTF-8.
  std::vector<int32_t> encode(std::string_view text) const;

  /// Always valid UTF-8.
  std::string decode(std::span<const int32_t> ids) const;

  /// For a `Utf8Stream`. Empty for an id without a token: some models pad their vocabulary.
  std::string_view bytesOf(int32_t id) const;

 private:
  std::optional<int32_t> addedTokenStarting(std::string_view text) const;
  void appendPlainText(std::string_view text, std::vector<int32_t>& ids) const;
  bool applyBestMerge(std::vector<int32_t>& word) const;

  Vocabulary vocabulary_;
};

}  // namespace gpt2
