// A safetensors file, or the header of one. Every failure must be a `FileError`.
#include "gpt2/safetensors.h"

#include "memory_file.h"

void fuzz::run(std::string_view bytes) try {
  std::string content(bytes);
  if (bytes.starts_with('{')) {
    const uint64_t size = bytes.size();
    content.insert(0, reinterpret_cast<const char*>(&size), sizeof size).append(64, '\x7c');
  }
  const gpt2::Safetensors file(fileOf(content));
  tokendraw::Allocator allocator(tokendraw::Place::kHost);
  for (const char* name : {"a", "b", "c"})
    check(file.load(name, {2, 2}, allocator).tensor().bytes() == 16);
} catch (const gpt2::FileError& error) {
  check(*error.cause() != '\0');
}
