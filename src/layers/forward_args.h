#pragma once

#include "kernels/batch/beam_tasks.h"
#include "layers/arguments.h"
#include "tokendraw/tensor_map.h"

namespace tokendraw {

struct BatchShape {
  Device device;
  int32_t size;
  int32_t width;
  int32_t vocab_size;
  int32_t vocab_size_padded;

  int32_t rows() const { return size * width; }
};

struct ForwardArgs {
  /// Complete but for the decoder's own state and the end ids.
  kernels::BatchJob job;
  kernels::IndirectionTask indirection;  ///< With no rows if it is not asked for.
  const float* output_log_probs = nullptr;
  uint8_t* should_stop = nullptr;
};

/// Checks the maps given to `forward`, refusing by key.
ForwardArgs readForwardArgs(const TensorMap& outputs, const TensorMap& inputs,
                            const BatchShape& batch);

/// Likewise for `gather`.
kernels::GatherTask readGatherArgs(const TensorMap& outputs, const TensorMap& inputs,
                                   const BatchShape& batch);

/// Whether `setup`, `forward` or `gather` has a use for a key.
bool isKnownKey(std::string_view key);

}  // namespace tokendraw
