#pragma once

#include <string>
#include <string_view>

namespace gpt2 {

/// Turns the bytes of tokens into valid UTF-8 as they come. A token may end within a character,
/// and a model may emit bytes that make none: those become U+FFFD, as in transformers.
class Utf8Stream {
 public:
  /// Returns the characters that `bytes` complete.
  std::string push(std::string_view bytes);

  /// Returns U+FFFD if a character was left unfinished, and forgets it.
  std::string finish();

 private:
  std::string unfinished_;
};

}  // namespace gpt2
