// Any bytes, as a prompt and as a model's output.
#include <stdexcept>

#include "fuzzer.h"
#include "gpt2/tokenizer.h"
#include "gpt2/utf8_stream.h"

void fuzz::run(std::string_view bytes) {
  static const gpt2::Tokenizer tokenizer(SMALL_TOKENIZER);
  gpt2::Utf8Stream stream;
  std::string repaired = stream.push(bytes);
  repaired += stream.finish();
  std::string bytewise;
  for (const char& byte : bytes) bytewise += stream.push({&byte, 1});
  check(bytewise + stream.finish() == repaired);
  check(tokenizer.decode(tokenizer.encode(repaired)) == repaired);

  // The stream and the tokenizer must agree on what is UTF-8.
  try {
    tokenizer.encode(bytes);
    check(repaired == bytes);
  } catch (const std::invalid_argument&) {
    check(repaired != bytes);
  }
}
