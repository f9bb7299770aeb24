// Highway compiles this file once for each instruction set. Loops over a shared rule are left to
// the compiler's vectoriser, so that the rule is written once.
#include "kernels/draw/cpu/loops.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/draw/cpu/loops.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tokendraw::kernels::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// No more lanes than a mask word has bits for.
using Tag = hn::CappedTag<float, 16>;
using Vector = hn::Vec<Tag>;
using WordTag = hn::RebindToUnsigned<Tag>;

HWY_INLINE Vector loadVector(const float* from) { return hn::LoadU(Tag(), from); }

HWY_INLINE Vector loadVector(const Bf16* from) {
  const auto halves = hn::LoadU(hn::Rebind<uint16_t, Tag>(), &from->bits);
  return hn::BitCast(Tag(), hn::ShiftLeft<16>(hn::PromoteTo(WordTag(), halves)));
}

HWY_INLINE Vector loadVector(const Fp16* from) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  const hn::Rebind<hwy::float16_t, Tag> halves;
  return hn::PromoteTo(Tag(), hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(from)));
#else
  // Highway's emulated conversion turns infinities and NaN into numbers.
  HWY_ALIGN float widened[hn::MaxLanes(Tag())];
  for (size_t i = 0; i < hn::Lanes(Tag()); ++i) widened[i] = widen(from[i]);
  return hn::Load(Tag(), widened);
#endif
}

template <class Logit>
HWY_INLINE float maximumOf(const Logit* tile) {
  const size_t lanes = hn::Lanes(Tag());
  Vector even = loadVector(tile);
  Vector odd = loadVector(tile + lanes);
  // A sum keeps any NaN, which a maximum may drop.
  Vector sum = hn::Add(even, odd);
  for (size_t i = 2 * lanes; i < kTileSize; i += 2 * lanes) {
    const Vector first = loadVector(tile + i);
    const Vector second = loadVector(tile + i + lanes);
    even = hn::Max(even, first);
    odd = hn::Max(odd, second);
    sum = hn::Add(sum, hn::Add(first, second));
  }
  if (HWY_UNLIKELY(!hn::AllFalse(Tag(), hn::IsNaN(sum)))) {
    for (int32_t i = 0; i < kTileSize; ++i) {
      if (std::isnan(widen(tile[i]))) return kNotANumber;
    }
  }
  return hn::GetLane(hn::MaxOfLanes(Tag(), hn::Max(even, odd)));
}

template <class Logit>
void maximaOf(const Logit* row, int32_t tiles, TileSummary* summaries) {
  for (int32_t tile = 0; tile < tiles; ++tile, row += kTileSize) {
    summaries[tile] = {readLogit(maximumOf(row)), 0};
  }
}

void maxima(Floats row, int32_t tiles, TileSummary* summaries) {
  switch (row.type) {
    case DataType::kBf16: return maximaOf(static_cast<const Bf16*>(row.data), tiles, summaries);
    case DataType::kFp16: return maximaOf(static_cast<const Fp16*>(row.data), tiles, summaries);
    default: return maximaOf(static_cast<const float*>(row.data), tiles, summaries);
  }
}

template <class Logit>
void loadWhole(const Logit* from, Tile& tile) {
  if constexpr (std::is_same_v<Logit, float>) {
#pragma omp simd
    for (int32_t i = 0; i < kTileSize; ++i) tile.at[i] = readLogit(from[i]);
  } else {
    for (size_t i = 0; i < kTileSize; i += hn::Lanes(Tag())) {
      hn::Store(loadVector(from + i), Tag(), tile.at + i);
    }
  }
}

void load(Floats from, int32_t count, Tile& tile) {
  if (count < kTileSize) {
    for (int32_t i = 0; i < count; ++i) tile.at[i] = readLogit(from[i]);
    std::fill(tile.at + count, tile.at + kTileSize, -kInfinity);
    return;
  }
  switch (from.type) {
    case DataType::kBf16: return loadWhole(static_cast<const Bf16*>(from.data), tile);
    case DataType::kFp16: return loadWhole(static_cast<const Fp16*>(from.data), tile);
    default: return loadWhole(static_cast<const float*>(from.data), tile);
  }
}

void add(const Tile& amounts, Tile& tile) {
#pragma omp simd
  for (int32_t i = 0; i < kTileSize; ++i) tile.at[i] += amounts.at[i];
}

void mask(const uint32_t* allowed, int32_t words, Tile& tile) {
  const auto lane_bits = hn::Shl(hn::Set(WordTag(), 1), hn::Iota(WordTag(), 0));
  const Vector masked = hn::Set(Tag(), -kInfinity);
  for (int32_t word = 0; word < words; ++word) {
    for (size_t bit = 0; bit < kMaskWordBits; bit += hn::Lanes(Tag())) {
      float* values = tile.at + size_t{kMaskWordBits} * word + bit;
      const auto keep = hn::TestBit(hn::Set(WordTag(), allowed[word] >> bit), lane_bits);
      hn::Store(hn::IfThenElse(hn::RebindMask(Tag(), keep), hn::Load(Tag(), values), masked), Tag(),
                values);
    }
  }
}

/// Bit i tells of lane i.
template <class D>
HWY_INLINE uint32_t bitsOfMask(D tag, hn::Mask<D> lanes) {
  uint8_t bytes[8] = {};
  hn::StoreMaskBits(tag, lanes, bytes);
  return bytes[0] | uint32_t{bytes[1]} << 8;
}

/// Edits the values of the tokens from `first` on that one word of marks covers.
HWY_INLINE void applyWord(const Edits& edits, const Penalties& penalties, uint32_t word,
                          int32_t first, float* values) {
  const uint32_t look_ups = TokenMarks::lookUpsIn(word);
  const uint32_t codes = word & ~(look_ups * TokenMarks::kLookUp);
#pragma omp simd simdlen(8)
  for (int32_t i = 0; i < TokenMarks::kPerWord; ++i) {
    values[i] = penalties.apply(values[i], TokenMarks::codeAt(codes, i));
  }
  for (uint32_t left = look_ups; left != 0; left &= left - 1) {
    const int32_t i = std::countr_zero(left) / 4;
    values[i] = edits.marks.lookUp(values[i], first + i, penalties, edits.pending);
  }
}

void applyMarks(const Edits& edits, int32_t first, Tile& tile) {
  constexpr int32_t kPerWord = TokenMarks::kPerWord;
  const uint32_t* words = edits.marks.codes + first / kPerWord;
  uint32_t with_pending[kTileSize / kPerWord];
  if (edits.pending.size > 0) {
    const auto in_tile = [&](int32_t token) { return tileOf(token) == tileOf(first); };
    if (std::any_of(edits.pending.data, edits.pending.data + edits.pending.size, in_tile)) {
      for (int32_t i = 0; i < kTileSize / kPerWord; ++i) {
        with_pending[i] = TokenMarks::withPending(words[i], first / kPerWord + i, edits.pending);
      }
      words = with_pending;
    }
  }
  uint32_t unmarked = 0;
  for (size_t i = 0; i < kTileSize / kPerWord; i += hn::Lanes(WordTag())) {
    const auto zero = hn::Eq(hn::LoadU(WordTag(), words + i), hn::Zero(WordTag()));
    unmarked |= bitsOfMask(WordTag(), zero) << i;
  }
  const Penalties penalties = edits.penalties;
  for (uint32_t marked = ~unmarked; marked != 0; marked &= marked - 1) {
    const int32_t at = std::countr_zero(marked);
    float* values = tile.at + ptrdiff_t{at} * kPerWord;
    if (!edits.pivot.found) {
      applyWord(edits, penalties, words[at], first + at * kPerWord, values);
      continue;
    }
    float logprobs[kPerWord];
    for (int32_t i = 0; i < kPerWord; ++i) logprobs[i] = edits.pivot.logprob(values[i]);
    applyWord(edits, penalties, words[at], first + at * kPerWord, logprobs);
    for (int32_t i = 0; i < kPerWord; ++i) values[i] = edits.pivot.moved(values[i], logprobs[i]);
  }
}

float maximum(const Tile& tile) { return maximumOf(tile.at); }

uint32_t tileMass(const Tile& tile, Scale scale) {
  uint32_t sum = 0;
#pragma omp simd reduction(+ : sum)
  // NOLINTNEXTLINE(modernize-loop-convert): the indexed loop is the one that vectorises well.
  for (int32_t i = 0; i < kTileSize; ++i) sum += scale.tileWeight(tile.at[i]);
  return sum;
}

Mass totalMass(const TileSummary* summaries, int32_t tiles, Scale scale) {
  Mass sum = 0;
  for (int32_t tile = 0; tile < tiles; ++tile) sum += scale.massOf(summaries[tile]);
  return sum;
}

void tileClocks(const Clocks& clocks, int32_t tiles, RoughTileClock* out) {
  for (int32_t tile = 0; tile < tiles; ++tile) out[tile] = clocks.roughTile(tile);
}

int32_t count(const Tile& tile, int32_t first, Rank floor) {
  const Threshold threshold(floor);
  int32_t sum = 0;
  for (int32_t i = 0; i < kTileSize; ++i) sum += threshold.admits(tile.at[i], first + i) ? 1 : 0;
  return sum;
}

/// Zero for the tokens below the floor.
HWY_INLINE Tile weightsFrom(const Tile& tile, int32_t first, Rank floor, Scale scale) {
  const Threshold threshold(floor);
  Tile weights;
  for (int32_t i = 0; i < kTileSize; ++i) {
    const uint32_t keep = threshold.admits(tile.at[i], first + i) ? ~0U : 0U;
    weights.at[i] = floatFromBits(bitsOf(scale.unroundedWeight(tile.at[i])) & keep);
  }
  return weights;
}

Mass mass(const Tile& tile, int32_t first, Rank floor, Scale scale) {
  const Tile weights = weightsFrom(tile, first, floor, scale);
  Mass sum = 0;
  for (const float weight : weights.at) sum += nearestUint64(weight);
  return sum;
}

Mass estimateMass(const Tile& tile, int32_t first, Rank floor, Scale scale) {
  const Tile weights = weightsFrom(tile, first, floor, scale);
  Vector sum = hn::Zero(Tag());
  for (size_t i = 0; i < kTileSize; i += hn::Lanes(Tag())) {
    sum = hn::Add(sum, hn::Load(Tag(), weights.at + i));
  }
  return nearestUint64(hn::GetLane(hn::SumOfLanes(Tag(), sum)));
}

Rank* collect(const Tile& tile, int32_t first, Rank floor, Rank* out) {
  const Vector least = hn::Set(Tag(), valueOf(floor));
  constexpr int32_t kGroup = 64;
  for (int32_t group = 0; group < kTileSize; group += kGroup) {
    uint64_t found = 0;
    for (size_t i = 0; i < kGroup; i += hn::Lanes(Tag())) {
      found |= uint64_t{bitsOfMask(Tag(), hn::Ge(hn::Load(Tag(), tile.at + group + i), least))}
               << i;
    }
    for (; found != 0; found &= found - 1) {
      const int32_t i = group + std::countr_zero(found);
      const Rank rank = rankOf(tile.at[i], first + i);
      if (rank >= floor) *out++ = rank;
    }
  }
  return out;
}

}  // namespace

const Loops* loopsOfTarget() {
  static constexpr Loops kLoops{maxima,    load,       add,   mask, applyMarks,   maximum, tileMass,
                                totalMass, tileClocks, count, mass, estimateMass, collect};
  return &kLoops;
}

}  // namespace tokendraw::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tokendraw::kernels::cpu {

HWY_EXPORT(loopsOfTarget);

const Loops& loops() { return *HWY_DYNAMIC_DISPATCH(loopsOfTarget)(); }

}  // namespace tokendraw::kernels::cpu
#endif
