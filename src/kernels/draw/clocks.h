// The race. Stored seeds depend on every exact result here; docs/semantics.md defines them.
#pragma once

#include "kernels/draw/logarithm.h"
#include "kernels/draw/order.h"

namespace tokendraw::kernels {

template <class Word>
struct FourWords {
  Word words[4];
};
using PhiloxWords = FourWords<uint32_t>;

template <class Word>
struct Product {
  Word high;
  Word low;
};

/// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). A `Word` may hold those of many calls.
template <class Word, class Multiply>
TD_SHARED FourWords<Word> philox(FourWords<Word> counter, uint64_t key, Multiply multiply) {
  auto key_low = static_cast<uint32_t>(key);
  auto key_high = static_cast<uint32_t>(key >> 32);
  for (int round = 0; round < 10; ++round) {
    const Product<Word> first = multiply(0xD2511F53, counter.words[0]);
    const Product<Word> second = multiply(0xCD9E8D57, counter.words[2]);
    counter = {{second.high ^ counter.words[1] ^ key_low, second.low,
                first.high ^ counter.words[3] ^ key_high, first.low}};
    key_low += 0x9E3779B9;
    key_high += 0xBB67AE85;
  }
  return counter;
}

TD_SHARED PhiloxWords philox(PhiloxWords counter, uint64_t key) {
  return philox(counter, key, [](uint32_t factor, uint32_t word) {
    const uint64_t wide = wideProduct(factor, word);
    return Product<uint32_t>{static_cast<uint32_t>(wide >> 32), static_cast<uint32_t>(wide)};
  });
}

/// -ln(1 - u) for u = (bits + 1/2) * unit: finite and positive for all bits below 1 / unit.
TD_SHARED double exponential(uint64_t bits, double unit) {
  return -naturalLog(1 - (static_cast<double>(bits) + 0.5) * unit);
}

/// The same within a relative 2e-5, for u = (whole + fraction) / 2^32.
TD_SHARED float roughExponential(uint32_t whole, float fraction) {
  // 1 - u loses a small u's digits, and u loses those of a small 1 - u.
  const bool small = whole < (1U << 26);
  const float x =
      (static_cast<float>(small ? whole : ~whole) + (small ? fraction : 1 - fraction)) * 0x1p-32F;
  const float series = fmaf(fmaf(1.0F / 3, x, 0.5F) * x, x, x);
  const float logarithm = static_cast<float>(-kLn2) * roughLog2(x);
  return small ? series : logarithm;
}

/// A tile's earliest clock, for screening, with the token that has it in the lowest eight bits.
struct RoughTileClock {
  uint32_t bits;

  TD_SHARED float earliest() const { return floatFromBits(bits); }
  TD_SHARED bool belongsTo(int32_t token) const { return ((bits ^ token) % kTileSize) == 0; }

  /// The clock of one of the tile's tokens, given that token's random word.
  TD_SHARED float of(int32_t token, uint32_t word) const {
    return fmaf(belongsTo(token) ? 0.0F : 1.0F, roughExponential(word, 0.5F), earliest());
  }
};

/// Every token's Exp(1) clock at one position of one request. One call gives a tile's earliest
/// clock and its owner; each other token adds an Exp(1) of its own, as memorylessness allows.
struct Clocks {
  uint64_t seed = 0;
  uint64_t position = 0;
  /// Draws for different purposes at one position are independent.
  enum Purpose : uint32_t { kSampling, kAcceptance, kCorrection };
  Purpose purpose = kSampling;
  /// For a shard, whose tiles and tokens count from here.
  int32_t first_tile = 0;

  /// The position's uniform number in (0, 1) for accepting a draft.
  TD_SHARED double acceptance() const {
    return (Clocks{seed, position, kAcceptance}.tileWords(0).words[0] + 0.5) * 0x1p-32;
  }

  TD_SHARED PhiloxWords tileCounter(int32_t tile) const { return counter(first_tile + tile, 0); }
  TD_SHARED PhiloxWords tokenCounter(int32_t token) const {
    return counter(first_tile * (kTileSize / 4) + (token >> 2), 1);
  }

  TD_SHARED PhiloxWords tileWords(int32_t tile) const { return philox(tileCounter(tile), seed); }

  /// One word each for the four tokens from `token / 4 * 4` on.
  TD_SHARED PhiloxWords tokenWords(int32_t token) const {
    return philox(tokenCounter(token), seed);
  }

  TD_SHARED uint32_t tokenWord(int32_t token) const { return wordOf(token, tokenWords(token)); }

  TD_SHARED static uint32_t wordOf(int32_t token, PhiloxWords four) {
    const bool odd = (token & 1) != 0;
    const uint32_t low = odd ? four.words[1] : four.words[0];
    const uint32_t high = odd ? four.words[3] : four.words[2];
    return (token & 2) != 0 ? high : low;
  }

  TD_SHARED double exact(int32_t token) const {
    const PhiloxWords tile = tileWords(tileOf(token));
    const uint64_t bits = uint64_t{tile.words[0]} << 20 | tile.words[1] >> 12;
    const double earliest = exponential(bits, 0x1p-52) / kTileSize;
    if ((tile.words[2] ^ token) % kTileSize == 0) return earliest;
    return earliest + exponential(tokenWord(token), 0x1p-32);
  }

  TD_SHARED RoughTileClock roughTile(int32_t tile) const { return roughTileOf(tileWords(tile)); }

  TD_SHARED static RoughTileClock roughTileOf(PhiloxWords random) {
    const float fraction = (static_cast<float>(random.words[1] >> 12) + 0.5F) * 0x1p-20F;
    const float earliest = roughExponential(random.words[0], fraction) * (1.0F / kTileSize);
    return {bitsOf(earliest) / kTileSize * kTileSize + random.words[2] % kTileSize};
  }

 private:
  TD_SHARED PhiloxWords counter(int32_t index, uint32_t level) const {
    return {{static_cast<uint32_t>(index), 2 * purpose + level, static_cast<uint32_t>(position),
             static_cast<uint32_t>(position >> 32)}};
  }
};

/// The definition of the race: the larger z - T ln(clock) wins, then the smaller clock, then the
/// lower id.
TD_SHARED_RARE bool winsExactly(Rank a, Rank b, Clocks clocks, float temperature) {
  struct {
    double clock, score;
  } of_a{}, of_b{};
  // A GPU fetches such rare code from cold memory, so one copy takes half the time of two.
  TD_FOR (int turn = 0; turn < 2; ++turn) {
    const Rank rank = turn == 0 ? a : b;
    of_a = of_b;
    of_b.clock = clocks.exact(tokenOf(rank));
    of_b.score = valueOf(rank) - temperature * naturalLog(of_b.clock);
  }
  if (of_a.score != of_b.score) return of_a.score > of_b.score;
  if (of_a.clock != of_b.clock) return of_a.clock < of_b.clock;
  return tokenOf(a) < tokenOf(b);
}

/// Rough scores further apart than this order as the exact ones do. Each errs by under 1e-4.
inline constexpr float kScoreMargin = 0x1p-12F;

/// The best token has weight 1 and a clock below 24, so the winner's rough score exceeds this.
inline constexpr float kLeastWinningScore = -4.6F;

TD_SHARED float roughScore(float log2_weight, float clock) {
  return log2_weight - roughLog2(clock);
}

/// The best token that a worker has met so far.
struct Contender {
  Rank rank = 0;
  float score = -kInfinity;

  /// `other` must have a finite score.
  TD_SHARED void meet(Contender other, const Clocks& clocks, float temperature) {
    if (other.score < score - kScoreMargin) return;
    if (other.score > score + kScoreMargin || winsExactly(other.rank, rank, clocks, temperature)) {
      *this = other;
    }
  }
};

}  // namespace tokendraw::kernels
