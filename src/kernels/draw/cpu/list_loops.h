// The loops over candidates and sorted lists.

// It is included once for each of Highway's targets, which flips the toggle.
#if defined(TOKENDRAW_LIST_LOOPS_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOKENDRAW_LIST_LOOPS_H
#undef TOKENDRAW_LIST_LOOPS_H
#else
#define TOKENDRAW_LIST_LOOPS_H
#endif

#include <array>
#include <numeric>

#include "kernels/draw/cpu/clock_loops.h"
#include "kernels/draw/cpu/vectors.h"
#include "kernels/draw/short_list.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::kernels::cpu::HWY_NAMESPACE {

/// Moves the lanes to keep to the front. Below AVX-512, GCC would copy the table of Highway's
/// `Compress` to the stack in every call.
template <class D>
HWY_INLINE hn::Vec<D> keptFirst(D tag, hn::Vec<D> values, hn::Mask<Tag> keep) {
  if constexpr (hn::MaxLanes(D()) > 8) {
    return hn::Compress(values, hn::RebindMask(tag, keep));
  } else {
    static constexpr auto kSetBits = [] {
      std::array<std::array<int32_t, 8>, 256> places{};
      for (uint32_t bits = 0; bits < places.size(); ++bits) {
        for (uint32_t left = bits, at = 0; left != 0; left &= left - 1)
          places[bits][at++] = std::countr_zero(left);
      }
      return places;
    }();
    return hn::TableLookupLanes(values,
                                hn::SetTableIndices(tag, kSetBits[bitsOfMask(Tag(), keep)].data()));
  }
}

/// Whole vectors are stored, since a compressing store is slow on some processors.
HWY_INLINE void append(Vector values, hn::Vec<TokenTag> tokens, Vector least, Candidates& to) {
  const auto keep = hn::Ge(values, least);
  hn::StoreU(keptFirst(Tag(), values, keep), Tag(), to.values + to.size);
  hn::StoreU(keptFirst(TokenTag(), tokens, keep), TokenTag(), to.tokens + to.size);
  to.size += static_cast<int32_t>(hn::CountTrue(Tag(), keep));
}

inline void gather(const Tile& tile, int32_t first, float least, Candidates& to) {
  Candidates found = to;
  auto tokens = hn::Add(hn::Iota(TokenTag(), 0), hn::Set(TokenTag(), first));
  for (int32_t i = 0; i < kTileSize; i += lanes()) {
    append(loadVector(tile.at + i), tokens, hn::Set(Tag(), least), found);
    tokens = hn::Add(tokens, hn::Set(TokenTag(), lanes()));
  }
  to.size = found.size;
}

inline void sift(Candidates& candidates, float least) {
  const Candidates all = candidates;
  Candidates kept{all.values, all.tokens, 0};
  pad(all);
  for (int32_t i = 0; i < all.size; i += lanes()) {
    append(loadVector(all.values + i), hn::LoadU(TokenTag(), all.tokens + i), hn::Set(Tag(), least),
           kept);
  }
  candidates.size = kept.size;
}

struct Split {
  Level above;
  float highest_below;
};

HWY_INLINE Split split(const float* values, int32_t size, float at) {
  const Vector top = hn::Set(Tag(), kInfinity);
  const Vector bottom = hn::Set(Tag(), -kInfinity);
  Vector least = top;
  Vector highest = bottom;
  size_t count = 0;
  for (int32_t i = 0; i < size; i += lanes()) {
    const Vector some = loadVector(values + i);
    const auto above = hn::Ge(some, hn::Set(Tag(), at));
    // Choosing first keeps the choice out of the chain from one turn to the next.
    least = hn::Min(least, hn::IfThenElse(above, some, top));
    highest = hn::Max(highest, hn::IfThenElse(above, bottom, some));
    count += hn::CountTrue(Tag(), above);
  }
  return {{hn::GetLane(hn::MinOfLanes(Tag(), least)), static_cast<int32_t>(count)},
          highestLane(highest)};
}

inline Level level(float* values, int32_t size, int32_t count, int32_t slack) {
  pad(values, size);
  Level low = split(values, size, -kLargestFloat).above;
  float high = split(values, size, kInfinity).highest_below;
  for (int32_t round = 0; low.count - count > slack && low.least < high; ++round) {
    // Halving the values is quicker on real rows, and halving the keys ends on any.
    const float middle = round < 10 ? 0.5F * low.least + 0.5F * high
                                    : valueOfKey(std::midpoint(keyOf(low.least), keyOf(high)));
    const Split parts = split(values, size, middle > low.least ? middle : high);
    if (parts.above.count >= count) {
      low = parts.above;
    } else {
      high = parts.highest_below;
    }
  }
  return low;
}

inline void ranks(const Candidates& given, Rank* out) {
  const Candidates candidates = given;
  pad(candidates);
  inBlocks(candidates.size, [&](int32_t i) HWY_ATTR {
    out[i] = rankOf(candidates.values[i], candidates.tokens[i]);
  });
}

inline void sortFew(const Rank* given, int32_t count, Rank* out) {
  for (int32_t first = 0; first < count; first += kBlockSize) {
    int64_t places[kBlockSize] = {};
    for (int32_t other = 0; other < count; ++other) {
#pragma omp simd
      for (int32_t i = 0; i < kBlockSize; ++i) places[i] += given[other] > given[first + i] ? 1 : 0;
    }
    for (int32_t i = 0; i < kBlockSize; ++i) {
      out[first + i < count ? places[i] : first + i] = given[first + i];
    }
  }
}

/// The random words of one tile's candidates, which must be padded.
HWY_INLINE void drawWords(Candidates candidates, Clocks clocks, uint32_t* out) {
  constexpr int32_t kCalls = kTileSize / 4;
  if (candidates.size <= kCalls) {
    return wordsOfTokens(
        clocks, candidates.size, [&](int32_t i) HWY_ATTR { return candidates.tokens[i]; }, out);
  }
  // One call serves four neighbours, so the whole tile takes fewer.
  const int32_t first = tileOf(candidates.tokens[0]) * kTileSize;
  uint32_t words[4][kCalls];
  withWords(
      kCalls, clocks.seed,
      [&](int32_t call) HWY_ATTR { return clocks.tokenCounter(first + 4 * call); },
      [&](int32_t call, PhiloxWords four) HWY_ATTR {
        for (int32_t i = 0; i < 4; ++i) words[i][call] = four.words[i];
      });
  inBlocks(candidates.size, [&](int32_t i) HWY_ATTR {
    const auto token = static_cast<uint32_t>(candidates.tokens[i]);
    out[i] = words[token % 4][token / 4 % kCalls];
  });
}

inline int32_t heat(const Candidates& given, Rank floor, Scale scale, const Clocks& clocks,
                    RoughTileClock tile_clock, Heat& out) {
  const Candidates candidates = given;
  const Threshold threshold(floor);
  pad(candidates);
  uint32_t words[kTileSize];
  drawWords(candidates, clocks, words);
  inBlocks(candidates.size, [&](int32_t i) HWY_ATTR {
    const float value = candidates.values[i];
    const int32_t token = candidates.tokens[i];
    const float lead = roughScore(0, tile_clock.of(token, words[i]));
    out.leads.at[i] = lead;
    out.scores.at[i] = threshold.admits(value, token) ? scale.log2Weight(value) + lead : -kInfinity;
  });
  return placeOfHighest(out.scores.at, candidates.size);
}

inline void weights(const Rank* list, int32_t count, Scale scale, Mass* out) {
  for (int32_t first = 0; first < count; first += kBlockSize) {
    // The rounding stands apart, since only AVX-512 has it for vectors.
    float unrounded[kBlockSize];
    inBlocks(kBlockSize, [&](int32_t i) HWY_ATTR {
      unrounded[i] = scale.unroundedWeight(valueOf(list[first + i]));
    });
    std::ranges::transform(unrounded, out + first,
                           [](float weight) HWY_ATTR { return nearestUint64(weight); });
  }
}

inline void scores(const Rank* list, int32_t count, Scale scale, const Clocks& clocks,
                   const RoughTileClock* tile_clocks, float* out) {
  for (int32_t first = 0; first < count; first += kBlockSize) {
    RoughTileClock own[kBlockSize];
    uint32_t words[kBlockSize];
    const auto token = [&](int32_t i) HWY_ATTR { return tokenOf(list[first + i]); };
    const auto tile = [&](int32_t i) HWY_ATTR { return tileOf(token(i)); };
    wordsOfTokens(clocks, kBlockSize, token, words);
    if (tile_clocks == nullptr) {
      clocksOfTiles(clocks, kBlockSize, tile, own);
    } else {
      for (int32_t i = 0; i < kBlockSize; ++i) own[i] = tile_clocks[tile(i)];
    }
    inBlocks(kBlockSize, [&](int32_t i) HWY_ATTR {
      out[first + i] = listedScore(list[first + i], scale, own[i], words[i]);
    });
  }
}

}  // namespace tokendraw::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
