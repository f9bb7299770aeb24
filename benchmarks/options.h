#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tokendraw/tensor.h"

namespace bench {

struct Options {
  int32_t vocab_size = 151936;
  tokendraw::DataType gpu_type = tokendraw::DataType::kBf16;
  tokendraw::DataType cpu_type = tokendraw::DataType::kFp32;
  std::vector<int32_t> batches = {1, 8, 64, 256};
  /// A file of GPT-2 logits from `record_logits`.
  std::string recorded;
  /// Adds the rows and works that nothing was tuned for.
  bool sweep = false;
  /// For each CPU cell.
  double seconds = 0.2;
};

void registerCpu(const Options& options);
void registerGpu(const Options& options);
void registerHostCosts(const Options& options);

}  // namespace bench
