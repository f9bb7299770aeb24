#include "gpt2/utf8_stream.h"

#include <gtest/gtest.h>

namespace gpt2 {
namespace {

TEST(Utf8StreamTest, HoldsBackHalfACharacter) {
  Utf8Stream stream;
  EXPECT_EQ(stream.push("a\xF0\x9F"), "a");
  EXPECT_EQ(stream.push("\x99"), "");
  EXPECT_EQ(stream.push("\x82\xC3"), "🙂");
  EXPECT_EQ(stream.push("\xA9€"), "é€");
  EXPECT_EQ(stream.finish(), "");
}

TEST(Utf8StreamTest, ReplacesAnUnfinishedCharacterOnce) {
  Utf8Stream stream;
  EXPECT_EQ(stream.push("\xF0\x9F\x99x\xE2\x82"), "\uFFFDx");
  EXPECT_EQ(stream.finish(), "\uFFFD");
  EXPECT_EQ(stream.finish(), "");
}

TEST(Utf8StreamTest, ReplacesEachByteOfAForbiddenSequence) {
  for (const char* bytes :
       {"\x80\xFF", "\xC0\x80", "\xE0\x9F", "\xED\xA0", "\xF0\x8F", "\xF4\x90", "\xF5\x80"}) {
    EXPECT_EQ(Utf8Stream().push(bytes), "\uFFFD\uFFFD");
  }
}

TEST(Utf8StreamTest, PassesTheCharactersNextToForbiddenOnes) {
  const std::string text = "\u0080\u0800\uD7FF\U00010000\U0010FFFF";
  EXPECT_EQ(Utf8Stream().push(text), text);
}

}  // namespace
}  // namespace gpt2
