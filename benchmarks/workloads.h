#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tokendraw/request.h"

namespace bench {

/// How many tokens a grammar mask allows.
enum class Allowed { kNoMask, kFive, kHalf, kNearlyAll };

struct Workload {
  std::string name;
  /// The request of one row, given its number and the vocabulary size.
  std::function<tokendraw::Request(int32_t, int32_t)> request;
  /// Which of "sample", "step", "forward", "c_sample", "c_step", and verify by "match" or "reject"
  /// can do it.
  std::vector<std::string> interfaces;
  Allowed allowed = Allowed::kNoMask;
  int32_t beam_width = 1;
};

const std::vector<Workload>& workloads(bool sweep);

}  // namespace bench
