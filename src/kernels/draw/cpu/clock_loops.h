// Clocks, a block at a time. GCC's own vectors for Philox take three times as long with AVX2.

// It is included once for each of Highway's targets, which flips the toggle.
#if defined(TOKENDRAW_CLOCK_LOOPS_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOKENDRAW_CLOCK_LOOPS_H
#undef TOKENDRAW_CLOCK_LOOPS_H
#else
#define TOKENDRAW_CLOCK_LOOPS_H
#endif

#include "kernels/draw/cpu/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::kernels::cpu::HWY_NAMESPACE {

// What `philox` calls is not forced inline, since that function is built for no target.
struct WordBlock {
  uint32_t at[kBlockSize];

  WordBlock operator^(WordBlock other) const {
    inBlocks(kBlockSize, [&](int32_t i) HWY_ATTR { other.at[i] ^= at[i]; });
    return other;
  }

  WordBlock operator^(uint32_t word) const {
    WordBlock mixed;
    inBlocks(kBlockSize, [&](int32_t i) HWY_ATTR { mixed.at[i] = at[i] ^ word; });
    return mixed;
  }
};

struct MultiplyBlock {
  Product<WordBlock> operator()(uint32_t factor, const WordBlock& block) const {
    const WordTag tag;
    const auto factors = hn::Set(tag, factor);
    Product<WordBlock> product;
    for (int32_t i = 0; i < kBlockSize; i += lanes()) {
      const auto words = hn::LoadU(tag, block.at + i);
      const auto even = hn::BitCast(tag, hn::ShiftRight<32>(hn::MulEven(words, factors)));
      const auto odd = hn::BitCast(tag, hn::MulEven(hn::Reverse2(tag, words), factors));
      hn::StoreU(hn::OddEven(odd, even), tag, product.high.at + i);
      hn::StoreU(hn::Mul(words, factors), tag, product.low.at + i);
    }
    return product;
  }
};

[[gnu::flatten]] HWY_NOINLINE inline void scramble(FourWords<WordBlock>& counters, uint64_t seed) {
  counters = philox(counters, seed, MultiplyBlock());
}

/// Calls `use(i, philox(counter_of(i), seed))`, as `inBlocks` would.
template <class CounterOf, class Use>
HWY_INLINE void withWords(int32_t count, uint64_t seed, CounterOf counter_of, Use use) {
  for (int32_t first = 0; first < count; first += kBlockSize) {
    FourWords<WordBlock> block;
    auto& [a, b, c, d] = block.words;
    inBlocks(kBlockSize, [&](int32_t i) HWY_ATTR {
      const PhiloxWords counter = counter_of(first + i);
      for (int32_t n = 0; n < 4; ++n) block.words[n].at[i] = counter.words[n];
    });
    scramble(block, seed);
    inBlocks(kBlockSize, [&](int32_t i) HWY_ATTR {
      use(first + i, PhiloxWords{{a.at[i], b.at[i], c.at[i], d.at[i]}});
    });
  }
}

template <class TileAt>
HWY_INLINE void clocksOfTiles(Clocks clocks, int32_t count, TileAt tile_at, RoughTileClock* out) {
  withWords(
      count, clocks.seed, [&](int32_t i) HWY_ATTR { return clocks.tileCounter(tile_at(i)); },
      [&](int32_t i, PhiloxWords random) HWY_ATTR { out[i] = Clocks::roughTileOf(random); });
}

template <class TokenAt>
HWY_INLINE void wordsOfTokens(Clocks clocks, int32_t count, TokenAt token_at, uint32_t* out) {
  withWords(
      count, clocks.seed, [&](int32_t i) HWY_ATTR { return clocks.tokenCounter(token_at(i)); },
      [&](int32_t i, PhiloxWords four) HWY_ATTR { out[i] = Clocks::wordOf(token_at(i), four); });
}

inline void tileClocks(const Clocks& clocks, int32_t tiles, RoughTileClock* out) {
  clocksOfTiles(clocks, tiles, [](int32_t tile) HWY_ATTR { return tile; }, out);
}

}  // namespace tokendraw::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
