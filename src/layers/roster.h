#pragma once

#include <cstdint>
#include <vector>

#include "tokendraw/dynamic_decode_layer.h"

namespace tokendraw {

/// What the ranks of a split vocabulary agree on at set-up.
struct Roster {
  struct Range {
    int32_t first_token;
    int32_t size;
  };

  /// A collective call, unless the vocabulary is not split. Every rank sees all configurations and
  /// so refuses alike.
  static Roster gather(const DecoderConfig& config);

  std::vector<Range> shards;  ///< By rank; empty if the vocabulary is not split.
  uint64_t seed = 0;          ///< From which all derive the same fresh seeds.
};

}  // namespace tokendraw
