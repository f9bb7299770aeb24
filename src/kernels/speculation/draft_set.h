// The drafts of one call. Node 0 is a request's history, and node j + 1 follows its draft j.
#pragma once

#include "kernels/slots/step_job.h"

namespace tokendraw::kernels {

struct DraftSet {
  int32_t requests = 0;
  int32_t width = 0;
  int32_t* tokens = nullptr;
  const int32_t* counts = nullptr;
  const int32_t* parents = nullptr;

  TD_SHARED int32_t& token(int32_t request, int32_t draft) const {
    return tokens[request * width + draft];
  }
  TD_SHARED int32_t count(int32_t request) const {
    return counts != nullptr ? counts[request] : width;
  }

  /// The node that a draft follows.
  TD_SHARED int32_t nodeBefore(int32_t request, int32_t draft) const {
    return parents != nullptr ? parents[request * width + draft] + 1 : draft;
  }

  /// Whether this worker's share of a request's count and tree is out of range.
  template <class Workers>
  TD_SHARED bool malformed(int32_t request) const {
    const int32_t drafts = count(request);
    if (!inRange(drafts, width + 1)) return true;
    bool bad = false;
    TD_FOR (int32_t draft = Workers::index(); parents != nullptr && draft < drafts;
            draft += Workers::count()) {
      const int32_t parent = parents[request * width + draft];
      bad |= parent < -1 || parent >= draft;
    }
    return bad;
  }

  /// Writes the drafts that lead to a node, ending at `end`. Returns their number, or -1 if one of
  /// them is no token, so that nothing can lead there.
  TD_SHARED int32_t pathTo(int32_t request, int32_t node, int32_t vocab_size, int32_t* end) const {
    int32_t depth = 0;
    TD_FOR (; node > 0; node = nodeBefore(request, node - 1)) {
      const int32_t drafted = token(request, node - 1);
      if (!inRange(drafted, vocab_size)) return -1;
      *(end - ++depth) = drafted;
    }
    return depth;
  }
};

/// What a request's rows and its acceptance share.
struct Speculation {
  /// Its `logits` have `rows_per_request` rows for each entry of its `slots`.
  StepJob step;
  DraftSet drafts;
  int32_t rows_per_request = 1;

  /// Whether the call's arguments for a request are out of range. All workers get the answer.
  template <class Workers>
  TD_SHARED bool faulty(int32_t request) const {
    bool bad =
        step.misplaced<Workers>(request, drafts.requests) || drafts.malformed<Workers>(request);
    TD_FOR (int32_t i = Workers::index(); i < rows_per_request; i += Workers::count()) {
      bad |= !step.masks.valid(step.masks.indexFor(request * rows_per_request + i));
    }
    return Workers::any(bad);
  }
};

}  // namespace tokendraw::kernels
