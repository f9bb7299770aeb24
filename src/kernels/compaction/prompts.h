// Rows of tokens, with their hashes and comparisons.
#pragma once

#include "kernels/edits/history.h"
#include "kernels/portable.h"

namespace tokendraw::kernels {

struct Prompts {
  const int32_t* ids = nullptr;
  const int32_t* lengths = nullptr;
  int32_t rows = 0;
  int32_t width = 0;
  /// Picks the hash function. No result depends on it, and with 0 all hashes collide.
  uint64_t key = 0;

  /// -1 if it is out of range.
  TD_SHARED int32_t length(int32_t row) const {
    const int32_t given = lengths != nullptr ? lengths[row] : width;
    return inRange(given, width + 1) ? given : -1;
  }

  TD_SHARED const int32_t* tokens(int32_t row) const { return ids + int64_t{row} * width; }

  /// A run's hash is the sum of its tokens' terms, so workers may split it in any way.
  TD_SHARED uint64_t term(int32_t position, int32_t token) const {
    uint64_t bits =
        (static_cast<uint64_t>(position + 1) << 32 | static_cast<uint32_t>(token)) * key;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93;
    return bits ^ bits >> 32;
  }

  template <class Workers>
  TD_SHARED uint64_t hash(int32_t row, int32_t count) const {
    const int32_t* own = tokens(row);
    uint64_t sum = 0;
    visit<Workers>(
        count, [&](int32_t at) { return own[at]; },
        [&](int32_t at, int32_t token) { sum += term(at, token); });
    return Workers::sum(sum);
  }

  /// Whether any of a row's first `count` tokens differs from that of row `other(position)`.
  template <class Workers, class Other>
  TD_SHARED bool differs(int32_t row, int32_t count, Other other) const {
    const int32_t* own = tokens(row);
    int32_t differences = 0;
    visit<Workers>(
        count, [&](int32_t at) { return own[at] ^ tokens(other(at))[at]; },
        [&](int32_t /*at*/, int32_t bits) { differences |= bits; });
    return Workers::any(differences != 0);
  }

  template <class Workers>
  TD_SHARED void reportBadLengths(int32_t* error) const {
    if (error == nullptr) return;
    bool bad = false;
    for (int32_t row = Workers::index(); row < rows; row += Workers::count())
      bad |= length(row) < 0;
    bad = Workers::any(bad);
    if (Workers::index() == 0) *error = bad ? 1 : 0;
  }

 private:
  /// Calls `use(i, load(i))` for each i below `count`, with several loads in flight.
  template <class Workers, class Load, class Use>
  TD_SHARED static void visit(int32_t count, Load load, Use use) {
    constexpr int32_t kStep = Workers::count();
    constexpr int32_t kLoads = kStep > 1 ? 8 : 1;
    for (int32_t at = Workers::index(); at < count; at += kLoads * kStep) {
      int32_t loaded[kLoads];
      for (int32_t i = 0; i < kLoads; ++i)
        loaded[i] = at + i * kStep < count ? load(at + i * kStep) : 0;
      for (int32_t i = 0; i < kLoads; ++i) {
        if (at + i * kStep < count) use(at + i * kStep, loaded[i]);
      }
    }
  }
};

}  // namespace tokendraw::kernels
