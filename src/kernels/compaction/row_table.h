// A hash table that keeps the lowest row of each class, in whatever order rows arrive.
#pragma once

#include "kernels/portable.h"
#include "tokendraw/device.h"

namespace tokendraw::kernels {

struct RowTable {
  static constexpr uint64_t kEmpty = ~uint64_t{0};

  /// Each has the low half of a hash above a row.
  uint64_t* entries;
  int32_t size;

  /// It is never more than half full.
  static constexpr int64_t sizeFor(int64_t rows) { return 2 * rows; }

  /// Adds a row to the class of the first row that is the `same`, or else starts one. Returns the
  /// class's place. A place never changes class, so any of its members can stand for it.
  template <class Workers, class Same>
  TD_SHARED int32_t join(uint64_t hash, int32_t row, Same same) const {
    const uint64_t own = hash << 32 | static_cast<uint32_t>(row);
    auto place = static_cast<int32_t>(wideProduct(static_cast<uint32_t>(hash >> 32), size) >> 32);
    for (;; place = place + 1 < size ? place + 1 : 0) {
      const uint64_t found =
          Workers::fromFirst(Workers::index() == 0 ? claim(entries + place, own) : 0);
      if (found == kEmpty) return place;
      if (found >> 32 == own >> 32 && same(static_cast<int32_t>(found))) {
        if (Workers::index() == 0 && own < found) lower(entries + place, own);
        return place;
      }
    }
  }

  /// Once all rows have joined.
  TD_SHARED int32_t lowestRow(int32_t place) const { return static_cast<int32_t>(entries[place]); }

 private:
#ifdef __CUDACC__
  using Word = unsigned long long;

  TD_SHARED static uint64_t claim(uint64_t* entry, uint64_t own) {
    return atomicCAS(reinterpret_cast<Word*>(entry), kEmpty, own);
  }
  TD_SHARED static void lower(uint64_t* entry, uint64_t own) {
    atomicMin(reinterpret_cast<Word*>(entry), own);
  }
#else
  TD_SHARED static uint64_t claim(uint64_t* entry, uint64_t own) {
    const uint64_t found = *entry;
    if (found == kEmpty) *entry = own;
    return found;
  }
  TD_SHARED static void lower(uint64_t* entry, uint64_t own) { *entry = own; }
#endif
};

/// Empties tables that lie end to end.
struct ClearTablesTask {
  static constexpr int32_t kEntriesPerRun = 2048;

  uint64_t* entries;
  int64_t count;

  int32_t runs() const {
    return static_cast<int32_t>((count + kEntriesPerRun - 1) / kEntriesPerRun);
  }

  template <class Workers>
  TD_SHARED void run(int32_t index) const {
    const int64_t first = int64_t{index} * kEntriesPerRun;
    const int64_t end = smaller(first + kEntriesPerRun, count);
    for (int64_t i = first + Workers::index(); i < end; i += Workers::count())
      entries[i] = RowTable::kEmpty;
  }
};

void launch(const ClearTablesTask& task, int32_t count, Stream stream);

}  // namespace tokendraw::kernels
