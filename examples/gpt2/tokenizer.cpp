#include "gpt2/tokenizer.h"

#include "gpt2/utf8_stream.h"
#include "gpt2/word_splitter.h"

namespace gpt2 {

std::vector<int32_t> Tokenizer::encode(std::string_view text) const {
  std::vector<int32_t> ids;
  size_t plain_size = 0;
  while (plain_size < text.size()) {
    if (const auto added = addedTokenStarting(text.substr(plain_size))) {
      appendPlainText(text.substr(0, plain_size), ids);
      ids.push_back(*added);
      text.remove_prefix(plain_size + bytesOf(*added).size());
      plain_size = 0;
    } else {
      ++plain_size;
    }
  }
  appendPlainText(text, ids);
  return ids;
}

std::string Tokenizer::decode(std::span<const int32_t> ids) const {
  Utf8Stream stream;
  std::string text;
  for (const int32_t id : ids) text += stream.push(bytesOf(id));
  return text + stream.finish();
}

std::string_view Tokenizer::bytesOf(int32_t id) const {
  if (id < 0 || id >= std::ssize(vocabulary_.token_bytes)) return {};
  return vocabulary_.token_bytes[id];
}

std::optional<int32_t> Tokenizer::addedTokenStarting(std::string_view text) const {
  std::optional<int32_t> longest;
  for (const int32_t id : vocabulary_.added_ids) {
    const std::string_view token = bytesOf(id);
    if (text.starts_with(token) && (!longest || token.size() > bytesOf(*longest).size())) {
      longest = id;
    }
  }
  return longest;
}

void Tokenizer::appendPlainText(std::string_view text, std::vector<int32_t>& ids) const {
  for (const std::string_view bytes : splitWords(text)) {
    std::vector<int32_t> word;
    for (const char byte : bytes) word.push_back(vocabulary_.byte_ids[static_cast<uint8_t>(byte)]);
    while (applyBestMerge(word)) {
    }
    ids.append_range(word);
  }
}

// Merges every occurrence of the best-ranked pair, left to right. False if no pair has a rank.
bool Tokenizer::applyBestMerge(std::vector<int32_t>& word) const {
  const auto none = vocabulary_.merges.end();
  auto best = none;
  for (size_t i = 0; i + 1 < word.size(); ++i) {
    const auto merge = vocabulary_.merges.find({word[i], word[i + 1]});
    if (merge != none && (best == none || merge->second.rank < best->second.rank)) best = merge;
  }
  if (best == none) return false;

  size_t kept = 0;
  for (size_t i = 0; i < word.size();) {
    const bool merges = i + 1 < word.size() && best->first == std::pair(word[i], word[i + 1]);
    word[kept++] = merges ? best->second.result : word[i];
    i += merges ? 2 : 1;
  }
  word.resize(kept);
  return true;
}

}  // namespace gpt2
