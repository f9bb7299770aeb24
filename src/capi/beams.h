#pragma once

#include "tokendraw/beams.h"
#include "tokendraw/c_api.h"

namespace tokendraw::capi {

void writeHypotheses(const std::vector<Hypothesis>& found, td_hypotheses* hypotheses);

}  // namespace tokendraw::capi
