// What the host takes from a beam search.
#pragma once

#include <vector>

#include "kernels/slots/slot.h"
#include "layers/backend.h"
#include "tokendraw/beams.h"

namespace tokendraw {

/// Both wait for the stream.
kernels::SearchProgress readSearch(Device device, const kernels::SlotStore& store, int32_t slot,
                                   Stream stream);
std::vector<Hypothesis> readHypotheses(Device device, const kernels::SlotStore& store, int32_t slot,
                                       Allocator& allocator, Stream stream);

}  // namespace tokendraw
