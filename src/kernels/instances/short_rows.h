#pragma once

#include <cstdint>

#include "tokendraw/device.h"

namespace tokendraw::kernels::cuda {

/// Rows of up to this many tokens go to `drawShort`. Tests lower it, to reach the other kernel with
/// small vocabularies.
extern int32_t longest_short_row;

template <class Job>
void drawShort(const Job& job, Stream stream);

}  // namespace tokendraw::kernels::cuda
