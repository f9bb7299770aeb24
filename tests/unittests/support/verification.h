// Runs `verify` with plain vectors.
#pragma once

#include "rig.h"

namespace tokendraw::test {

struct Verified {
  Results positions;
  Ids counts;
  std::vector<Status> status;
  Ids path;

  /// Request i's committed tokens.
  Ids tokens(size_t request) const {
    const auto first = positions.begin() + std::ssize(positions) / std::ssize(counts) * request;
    return tokensOf({first, first + counts[request]});
  }
  bool operator==(const Verified&) const = default;
};

/// A [rows, columns] copy of `values` in the back end's memory.
inline Tensor matrixOf(Rig& rig, const Ids& values, int64_t rows) {
  return values.empty() ? Tensor() : rig.put(values).view({rows, std::ssize(values) / rows});
}

/// `rows` as [requests, rows for each, pitch].
inline Tensor logitsOf(Rig& rig, const Rows& rows, int64_t requests, Layout layout = {}) {
  const Tensor flat = rig.logits(rows, layout);
  return flat.view({requests, std::ssize(rows) / requests, flat.shape()[1]});
}

inline Verified verify(Rig& rig, DecodeLayer& decoder, const Rows& rows, const Ids& slots,
                       const Ids& drafts, VerifyInputs inputs = {}, int32_t top_width = 0,
                       Layout layout = {}) {
  const int64_t requests = std::ssize(slots);
  inputs.logits = logitsOf(rig, rows, requests, layout);
  inputs.slots = rig.put(slots);
  inputs.drafts = matrixOf(rig, drafts, requests);
  const VerifyOutputs outputs{rig.outputs(rows.size(), top_width), rig.put(Ids(requests, -7)),
                              rig.put(Ids(requests, -7)),
                              matrixOf(rig, Ids(rows.size(), -7), requests)};
  decoder.verify(inputs, outputs);
  return {download(outputs.positions, rows.size()), toVector<int32_t>(outputs.counts),
          toVector<Status>(outputs.status), toVector<int32_t>(outputs.path)};
}

}  // namespace tokendraw::test
