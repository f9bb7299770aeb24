// The one copy behind compacting and uncompacting: each row of the target gets a row of the source.
#pragma once

#include <cstddef>

#include "kernels/edits/history.h"
#include "tokendraw/device.h"

namespace tokendraw::kernels {

/// Which source row each target row gets.
struct RowMap {
  static constexpr int32_t kSkipped = -1;
  static constexpr int32_t kBad = -2;

  const int32_t* indices = nullptr;
  const int32_t* size = nullptr;  ///< If present, the target rows from here on are skipped.
  int32_t target_rows = 0;
  int32_t source_rows = 0;
  /// If `window` is above 0, the source holds only the indices from `window_start` on.
  int64_t window_start = 0;
  int32_t window = 0;

  TD_SHARED bool badSize() const { return size != nullptr && !inRange(*size, target_rows + 1); }

  TD_SHARED int32_t sourceOf(int32_t row) const {
    if (size != nullptr && row >= *size) return kSkipped;
    const int64_t source = indices[row] - window_start;
    if (window > 0 && (source < 0 || source >= window))
      return inRange(indices[row], target_rows) ? kSkipped : kBad;
    return source >= 0 && source < source_rows ? static_cast<int32_t>(source) : kBad;
  }
};

/// A source row is dense. In the target, its segments lie `pitch` bytes apart.
struct RowCopy {
  RowMap map;
  const std::byte* source = nullptr;
  std::byte* target = nullptr;
  int64_t segments = 1;
  int64_t segment_bytes = 0;
  int64_t pitch = 0;
  int32_t* error = nullptr;
};

void launch(const RowCopy& copy, Stream stream);

}  // namespace tokendraw::kernels
