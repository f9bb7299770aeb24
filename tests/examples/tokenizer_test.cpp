#include "gpt2/tokenizer.h"

#include <format>

#include "gpt2/word_splitter.h"
#include "model_files.h"

namespace gpt2 {
namespace {

using testing::ElementsAre;

enum Id : int32_t { kBc = 256, kAb, kAa, kSpaceAb, kEnd, kLongEnd };

// A byte's id is its value.
Json smallTokenizer() {
  Json vocab = {{"bc", kBc}, {"ab", kAb}, {"aa", kAa}, {"Ġab", kSpaceAb}};
  for (int byte = 0; byte < 256; ++byte) {
    int code = byte;
    if (byte <= ' ') code = 0x100 + byte;
    if (byte >= 0x7F && byte <= 0xA0) code = 0x121 + byte - 0x7F;
    if (byte == 0xAD) code = 0x143;
    vocab[Json::parse(std::format(R"("\u{:04x}")", code)).get<std::string>()] = byte;
  }
  const Json merges = {"b c", Json::array({"a", "b"}), "a a", "Ġ ab"};
  return {{"model", {{"type", "BPE"}, {"vocab", vocab}, {"merges", merges}}},
          {"pre_tokenizer", {{"type", "ByteLevel"}}},
          {"added_tokens",
           {{{"id", kEnd}, {"content", "<e>"}}, {{"id", kLongEnd}, {"content", "<e>é"}}}}};
}

class TokenizerTest : public ModelFiles {
 protected:
  Tokenizer load(const Json& file = smallTokenizer()) const {
    return Tokenizer(write(kTokenizerFile, file.dump()));
  }
};

TEST(WordSplitterTest, CutsAsGpt2Does) {
  EXPECT_THAT(splitWords("I'll pay 12€, José!"),
              ElementsAre("I", "'ll", " pay", " 12", "€,", " José", "!"));
  EXPECT_THAT(splitWords("a   b\n\nc  "), ElementsAre("a", "  ", " b", "\n", "\n", "c", "  "));
  EXPECT_THAT(splitWords("!\u180E!\u00A0!"), ElementsAre("!\u180E!", "\u00A0", "!"));
}

TEST_F(TokenizerTest, MergesByRankWithinWords) {
  const Tokenizer tokenizer = load();
  EXPECT_THAT(tokenizer.encode("abc"), ElementsAre('a', kBc));
  EXPECT_THAT(tokenizer.encode("aaaaa"), ElementsAre(kAa, kAa, 'a'));
  EXPECT_THAT(tokenizer.encode("ab  ab"), ElementsAre(kAb, ' ', kSpaceAb));
  EXPECT_THAT(tokenizer.encode(""), ElementsAre());
}

TEST_F(TokenizerTest, FindsTheLongestAddedTokenFirst) {
  EXPECT_THAT(load().encode("a <e><e>éb<e"), ElementsAre('a', ' ', kEnd, kLongEnd, 'b', '<', 'e'));
}

TEST_F(TokenizerTest, DecodesWhatItEncodes) {
  const Tokenizer tokenizer = load();
  const std::string text = std::string(1, '\0') + " ab\t\x7F naïve\u00AD 日本語 🙂\r\n<e>é";
  EXPECT_EQ(tokenizer.decode(tokenizer.encode(text)), text);
  EXPECT_EQ(tokenizer.decode(std::vector<int32_t>{'a', 9999, 0xC3}), "a\uFFFD");
}

TEST_F(TokenizerTest, RefusesInvalidUtf8) {
  const Tokenizer tokenizer = load();
  for (const char* text : {"caf\xE9", "a<e>b \xF0\x9F", "\xED\xA0\x80"}) {
    EXPECT_THAT([&] { tokenizer.encode(text); },
                testing::ThrowsMessage<std::invalid_argument>(testing::HasSubstr("valid UTF-8")));
  }
}

TEST_F(TokenizerTest, RefusesOtherTokenizers) {
  const std::vector<std::pair<std::string, std::string>> faults = {
      {R"({"model": {"type": "WordPiece"}})", "WordPiece"},
      {R"({"pre_tokenizer": {"type": "Metaspace"}})", "Metaspace"},
      {R"({"pre_tokenizer": {"add_prefix_space": true}})", "add_prefix_space"},
      {R"({"normalizer": {"type": "NFC"}})", "normalizer"},
      {R"({"model": {"vocab": {"z": null}}})", "lacks the token \"z\""},
      {R"({"model": {"vocab": {"z": -1}}})", "id must be"},
      {R"({"model": {"vocab": {"z": 97}}})", "two tokens have the id 97"},
      {R"({"model": {"merges": ["x y"]}})", "lacks the token \"xy\""},
      {R"({"model": {"merges": ["xy"]}})", "not a pair"},
      {R"({"added_tokens": [{"id": 300, "content": ""}]})", "is empty"}};
  for (const auto& [patch, cause] : faults) {
    Json file = smallTokenizer();
    file.merge_patch(Json::parse(patch));
    EXPECT_THAT([&] { load(file); }, blames(kTokenizerFile, cause));
  }
}

}  // namespace
}  // namespace gpt2
