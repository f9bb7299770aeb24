// A tokenizer.json. It must be refused with a `FileError`, or give a tokenizer that loses no text.
#include "gpt2/file.h"
#include "gpt2/tokenizer.h"
#include "memory_file.h"

void fuzz::run(std::string_view bytes) try {
  const gpt2::Tokenizer tokenizer(fileOf(bytes));
  const std::string text = "aaa abc<e>é 12\n<e>";
  check(tokenizer.decode(tokenizer.encode(text)) == text);
} catch (const gpt2::FileError& error) {
  check(*error.cause() != '\0');
}
