#pragma once

#include "call.h"
#include "tokendraw/outputs.h"

namespace tokendraw::python {

/// Python's `Outputs`. It is one block of the framework's memory, and an array is cut from it only
/// when asked for, because each costs as much as the call into the library.
class Results {
 public:
  /// Which outputs there are. Tokens and statuses always.
  struct Choice {
    bool details;
    int32_t top_width;
    bool operator==(const Choice&) const = default;
  };

  /// `out` if it fits the call, or new results if it is None.
  static nb::object reuseOrMake(nb::handle out, const Call& call, Choice choice);
  static const Outputs& outputsOf(nb::handle results);
  static void bind(nb::module_& module);

 private:
  Results(const Call& call, Choice choice);
  nb::object view(const Tensor& tensor) const;

  nb::object framework_;
  int gpu_;
  int64_t rows_;
  Choice choice_;
  Call::Block block_;
  Outputs outputs_;
};

}  // namespace tokendraw::python
