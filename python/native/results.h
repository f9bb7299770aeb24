#pragma once

#include "call.h"
#include "tokendraw/speculation.h"

namespace tokendraw::python {

/// Python's `Outputs`. It is one block of the framework's memory, and an array is cut from it only
/// when asked for, because each costs as much as the call into the library.
class Results {
 public:
  /// Which outputs there are. Tokens and statuses always.
  struct Choice {
    bool details;
    int32_t top_width;
    int64_t positions = 0;  ///< K + 1 for `verify`, and otherwise 0.
    bool operator==(const Choice&) const = default;
  };

  /// `out` if it fits the call, or new results if it is None.
  static nb::object reuseOrMake(nb::handle out, const Call& call, Choice choice);
  static const Outputs& outputsOf(nb::handle results);
  static const VerifyOutputs& verifyOutputsOf(nb::handle results);
  static void bind(nb::module_& module);

 private:
  Results(const Call& call, Choice choice);
  nb::object view(const Tensor& tensor, bool by_position = false) const;

  nb::object framework_;
  int gpu_;
  int64_t rows_;
  Choice choice_;
  Call::Block block_;
  VerifyOutputs outputs_;  // Calls other than `verify` have only its `positions`.
};

}  // namespace tokendraw::python
