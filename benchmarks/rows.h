#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "options.h"

namespace bench {

/// A pool of logits rows of one kind.
struct Rows {
  int32_t count = 0;
  int32_t vocab_size = 0;
  tokendraw::DataType type = tokendraw::DataType::kFp32;
  std::vector<uint8_t> bytes;

  tokendraw::Tensor tensor() const {
    return {tokendraw::Place::kHost, type, {count, vocab_size}, bytes.data()};
  }
};

/// "model" and "flat", "gpt2" if a recording was given, and more for a sweep.
std::vector<std::string> rowKinds(const Options& options);

/// Made on first use. A recording gives the rows that it has, up to `count`.
const Rows& rowsOf(const std::string& kind, tokendraw::DataType type, int32_t count,
                   const Options& options);

}  // namespace bench
