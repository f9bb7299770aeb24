// What every fuzzer has.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <source_location>
#include <string_view>

namespace fuzz {

/// Each fuzzer defines it. An exception that escapes is a find.
void run(std::string_view bytes);

inline void check(bool holds, std::source_location where = std::source_location::current()) {
  if (holds) return;
  std::fprintf(stderr, "%s:%u: check failed\n", where.file_name(), where.line());
  std::abort();
}

}  // namespace fuzz
