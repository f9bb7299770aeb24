#include "gpt2/vocabulary.h"

#include <unordered_map>

#include "gpt2/json_fields.h"
#include "tokendraw/request.h"

namespace gpt2 {
namespace {

using Alphabet = std::unordered_map<std::string, char>;

// The file spells each byte as one visible character: Latin-1's own where that is visible, else the
// next unused one from U+0100 on.
Alphabet byteAlphabet() {
  Alphabet alphabet;
  int next_unused = 0x100;
  for (int byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    const int code = visible ? byte : next_unused++;
    const std::string letter = code < 0x80 ? std::string{static_cast<char>(code)}
                                           : std::string{static_cast<char>(0xC0 | (code >> 6)),
                                                         static_cast<char>(0x80 | (code & 0x3F))};
    alphabet[letter] = static_cast<char>(byte);
  }
  return alphabet;
}

// A token that is not spelled in the alphabet stands for itself.
std::string bytesOf(const std::string& token, const Alphabet& alphabet) {
  std::string bytes;
  for (size_t at = 0; at < token.size();) {
    const size_t length = static_cast<uint8_t>(token[at]) < 0x80 ? 1 : 2;
    const auto letter = alphabet.find(token.substr(at, length));
    if (letter == alphabet.end()) return token;
    bytes += letter->second;
    at += length;
  }
  return bytes;
}

void requireByteLevelBpe(const Json& root) {
  const Json& model = requiredField(root, "model");
  requireSetting(model, "type", "BPE");
  requireSetting(model, "continuing_subword_prefix", "");
  requireSetting(model, "end_of_word_suffix", "");
  requireSetting(model, "ignore_merges", false);
  requireSetting(root, "normalizer", nullptr);
  const Json& splitter = requiredField(root, "pre_tokenizer");
  requireSetting(splitter, "type", "ByteLevel");
  requireSetting(splitter, "add_prefix_space", false);
  requireSetting(splitter, "use_regex", true);
}

int32_t addToken(Vocabulary& vocabulary, const Json& id_field, std::string bytes) {
  const int64_t id = integerIn(id_field, "a token's id", 0, tokendraw::kMaxVocabSize - 1);
  if (bytes.empty()) throw std::runtime_error("token " + std::to_string(id) + " is empty");
  if (id >= std::ssize(vocabulary.token_bytes)) vocabulary.token_bytes.resize(id + 1);
  std::string& known = vocabulary.token_bytes[id];
  if (!known.empty() && known != bytes)
    throw std::runtime_error("two tokens have the id " + std::to_string(id));
  known = std::move(bytes);
  return static_cast<int32_t>(id);
}

// Older files hold "left right", newer ones ["left", "right"].
std::pair<std::string, std::string> sidesOf(const Json& merge) {
  if (merge.is_array() && merge.size() == 2) return {merge[0], merge[1]};
  const std::string text = merge.is_string() ? merge.get<std::string>() : "";
  const size_t space = text.find(' ');
  if (space == std::string::npos) throw std::runtime_error("a merge is not a pair of tokens");
  return {text.substr(0, space), text.substr(space + 1)};
}

Vocabulary parseVocabulary(const Json& root) {
  requireByteLevelBpe(root);
  const Json& ids = requiredField(root["model"], "vocab");
  const auto id_of = [&](const std::string& token) {
    const Json& id = optionalField(ids, token);
    if (id.is_null()) throw std::runtime_error("vocab lacks the token \"" + token + "\"");
    return id.get<int32_t>();
  };

  Vocabulary vocabulary = {};
  const Alphabet alphabet = byteAlphabet();
  for (const auto& [token, id] : ids.items()) addToken(vocabulary, id, bytesOf(token, alphabet));
  for (const auto& [letter, byte] : alphabet) {
    vocabulary.byte_ids[static_cast<uint8_t>(byte)] = id_of(letter);
  }
  int32_t rank = 0;
  for (const Json& merge : requiredField(root["model"], "merges")) {
    const auto [left, right] = sidesOf(merge);
    vocabulary.merges[{id_of(left), id_of(right)}] = {rank++, id_of(left + right)};
  }
  for (const Json& token : optionalField(root, "added_tokens")) {
    for (const char* key : {"single_word", "lstrip", "rstrip"}) requireSetting(token, key, false);
    vocabulary.added_ids.push_back(
        addToken(vocabulary, requiredField(token, "id"), requiredField(token, "content")));
  }
  return vocabulary;
}

}  // namespace

Vocabulary readVocabulary(const std::filesystem::path& path) {
  return readJson(path, MappedFile(path).bytes(), parseVocabulary);
}

}  // namespace gpt2
