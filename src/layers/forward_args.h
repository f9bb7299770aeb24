#pragma once

#include "kernels/batch/batch_job.h"
#include "layers/arguments.h"
#include "tokendraw/tensor_map.h"

namespace tokendraw {

struct BatchShape {
  Device device;
  int32_t size;
  int32_t vocab_size;
  int32_t vocab_size_padded;
};

struct ForwardArgs {
  /// Complete but for the decoder's own state and the end ids.
  kernels::BatchJob job;
  int32_t max_length = 0;
  uint8_t* should_stop = nullptr;
};

/// Checks the maps given to `forward`, refusing by key.
ForwardArgs readForwardArgs(const TensorMap& outputs, const TensorMap& inputs,
                            const BatchShape& batch);

/// Whether `setup` or `forward` has a use for a key.
bool isKnownKey(std::string_view key);

}  // namespace tokendraw
