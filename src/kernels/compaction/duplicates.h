// The tasks of `findContextDups`, in their order.
#pragma once

#include "kernels/compaction/prompts.h"
#include "kernels/compaction/row_table.h"

namespace tokendraw::kernels {

/// Puts a row in the class of the rows that have its tokens.
struct ClassifyRowTask {
  Prompts prompts;
  RowTable table;
  int32_t* places;  ///< Each row's in the table, or -1.

  template <class Workers>
  TD_SHARED void run(int32_t row) const {
    const int32_t length = prompts.length(row);
    int32_t place = -1;
    if (length >= 0) {
      const auto same = [&](int32_t other) {
        return prompts.length(other) == length &&
               !prompts.differs<Workers>(row, length, [&](int32_t /*at*/) { return other; });
      };
      place = table.join<Workers>(prompts.hash<Workers>(row, length), row, same);
    }
    if (Workers::index() == 0) places[row] = place;
  }
};

/// Numbers the classes by first appearance, for all rows at once.
struct NumberClassesTask {
  Prompts prompts;
  RowTable table;
  int32_t* first_row;  ///< Holds the rows' places until then.
  int32_t* batch_to_compact;
  int32_t* compact_to_batch;
  int32_t* size;
  int32_t* error;

  template <class Workers>
  TD_SHARED void run(int32_t /*index*/) const {
    int32_t classes = 0;
    for (int32_t start = 0; start < prompts.rows; start += Workers::count()) {
      const int32_t row = start + Workers::index();
      int32_t first = -1;
      if (row < prompts.rows) {
        const int32_t place = first_row[row];
        first = place >= 0 ? table.lowestRow(place) : row;
        first_row[row] = first;
      }
      const uint32_t is_first = first == row ? 1 : 0;
      const auto id = static_cast<int32_t>(classes + Workers::sumBefore(is_first));
      if (first == row) {
        batch_to_compact[row] = id;
        compact_to_batch[id] = row;
      }
      classes += Workers::sum(static_cast<int32_t>(is_first));
      Workers::sync();
      if (inRange(first, row)) batch_to_compact[row] = batch_to_compact[first];
    }
    if (Workers::index() == 0) *size = classes;
    prompts.reportBadLengths<Workers>(error);
  }
};

void launch(const ClassifyRowTask& task, int32_t count, Stream stream);
void launch(const NumberClassesTask& task, int32_t count, Stream stream);

}  // namespace tokendraw::kernels
