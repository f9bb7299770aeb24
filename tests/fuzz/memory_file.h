#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>
#include <string>

#include "fuzzer.h"

namespace fuzz {

/// The path of a file in memory that holds `bytes` until the next call.
inline std::filesystem::path fileOf(std::string_view bytes) {
  static const int file = memfd_create("input", 0);
  check(ftruncate(file, 0) == 0);
  check(pwrite(file, bytes.data(), bytes.size(), 0) == std::ssize(bytes));
  return "/proc/self/fd/" + std::to_string(file);
}

}  // namespace fuzz
