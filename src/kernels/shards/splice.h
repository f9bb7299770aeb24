#pragma once

#include "kernels/numbers.h"
#include "tokendraw/shard.h"

namespace tokendraw::kernels {

/// Lays ranges of columns side by side, and masks the columns before the first.
struct SpliceTask {
  static constexpr int32_t kChunk = 4096;

  struct Piece {
    int64_t source;  ///< Its first element in `from`.
    int64_t pitch;
    int32_t column;  ///< Where it goes.
    int32_t size;
  };

  Floats from;
  void* to = nullptr;
  int64_t pitch = 0;
  int32_t columns = 0;
  int32_t masked = 0;
  int32_t count = 0;
  Piece pieces[kMaxRanks] = {};

  /// How many indices each row takes.
  constexpr int32_t chunks() const { return divideUp(columns, kChunk); }

  template <class Workers>
  TD_SHARED void run(int32_t index) const {
    if (from.type == DataType::kFp32) return copy<Workers, uint32_t>(index);
    copy<Workers, uint16_t>(index);
  }

 private:
  template <class Workers, class Bits>
  TD_SHARED void copy(int32_t index) const {
    const auto mask = static_cast<Bits>(maskedBits(from.type));
    const int64_t row = index / chunks();
    const int32_t begin = index % chunks() * kChunk;
    Bits* __restrict__ target = static_cast<Bits*>(to) + row * pitch;
    for (int32_t i = begin + Workers::index(); i < masked; i += Workers::count()) target[i] = mask;
    for (int32_t n = 0; n < count; ++n) {
      const Piece& piece = pieces[n];
      const Bits* __restrict__ source =
          static_cast<const Bits*>(from.data) + piece.source + row * piece.pitch;
      const int32_t end = smaller(begin + kChunk, piece.column + piece.size);
      for (int32_t i = larger(begin, piece.column) + Workers::index(); i < end;
           i += Workers::count())
        target[i] = source[i - piece.column];
    }
  }
};

void launch(const SpliceTask& task, int32_t count, Stream stream);

}  // namespace tokendraw::kernels
