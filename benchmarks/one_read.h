#pragma once

#include "tokendraw/tensor.h"

namespace bench {

/// Reads a device tensor once and does nothing with it: the floor under any sampler.
void readOnce(const tokendraw::Tensor& tensor, tokendraw::Stream stream);

}  // namespace bench
