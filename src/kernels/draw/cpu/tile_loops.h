// The loops over tiles and their summaries.

// It is included once for each of Highway's targets, which flips the toggle.
#if defined(TOKENDRAW_TILE_LOOPS_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOKENDRAW_TILE_LOOPS_H
#undef TOKENDRAW_TILE_LOOPS_H
#else
#define TOKENDRAW_TILE_LOOPS_H
#endif

#include "kernels/draw/cpu/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::kernels::cpu::HWY_NAMESPACE {

HWY_INLINE float maximumOf(const float* tile) {
  Vector even = loadVector(tile);
  Vector odd = loadVector(tile + lanes());
  // A sum keeps any NaN, which a maximum may drop.
  Vector sum = hn::Add(even, odd);
  for (int32_t i = 2 * lanes(); i < kTileSize; i += 2 * lanes()) {
    const Vector first = loadVector(tile + i);
    const Vector second = loadVector(tile + i + lanes());
    even = hn::Max(even, first);
    odd = hn::Max(odd, second);
    sum = hn::Add(sum, hn::Add(first, second));
  }
  if (HWY_UNLIKELY(!hn::AllFalse(Tag(), hn::IsNaN(sum)))) {
    for (int32_t i = 0; i < kTileSize; ++i) {
      if (std::isnan(tile[i])) return kNotANumber;
    }
  }
  return highestLane(hn::Max(even, odd));
}

/// Halves are compared as integers, twice as many at once. Flipping the magnitude of the negative
/// ones puts them in order, with NaN beyond both infinities.
template <class Half>
HWY_INLINE float maximumOf(const Half* tile) {
  constexpr int16_t kMagnitude = 0x7fff;
  constexpr int16_t kInfinite = std::is_same_v<Half, Bf16> ? 0x7f80 : 0x7c00;
  const hn::CappedTag<int16_t, 2 * kBlockSize> tag;
  auto highest = hn::Set(tag, INT16_MIN);
  auto lowest = hn::Set(tag, INT16_MAX);
  for (size_t i = 0; i < kTileSize; i += hn::Lanes(tag)) {
    const auto bits = hn::LoadU(tag, reinterpret_cast<const int16_t*>(tile + i));
    const auto keys = hn::Xor(bits, hn::And(hn::BroadcastSignBit(bits), hn::Set(tag, kMagnitude)));
    highest = hn::Max(highest, keys);
    lowest = hn::Min(lowest, keys);
  }
  if (!hn::AllFalse(tag, hn::Lt(lowest, hn::Set(tag, ~kInfinite)))) return kNotANumber;
  const int16_t key = hn::GetLane(hn::MaxOfLanes(tag, highest));
  return widen(Half{static_cast<uint16_t>(key < 0 ? key ^ kMagnitude : key)});
}

template <class Logit>
void maximaOf(const Logit* row, int32_t tiles, TileSummary* summaries) {
  for (int32_t tile = 0; tile < tiles; ++tile, row += kTileSize) {
    summaries[tile] = {readLogit(maximumOf(row)), 0};
  }
}

inline void maxima(Floats row, int32_t tiles, TileSummary* summaries) {
  switch (row.type) {
    case DataType::kBf16: return maximaOf(static_cast<const Bf16*>(row.data), tiles, summaries);
    case DataType::kFp16: return maximaOf(static_cast<const Fp16*>(row.data), tiles, summaries);
    default: return maximaOf(static_cast<const float*>(row.data), tiles, summaries);
  }
}

template <class Logit>
HWY_INLINE void widenInto(const Logit* from, int32_t count, Tile& tile) {
  int32_t done = 0;
  if constexpr (!std::is_same_v<Logit, float>) {
    for (; done + lanes() <= count; done += lanes()) {
      hn::Store(loadVector(from + done), Tag(), tile.at + done);
    }
  }
#pragma omp simd
  for (int32_t i = done; i < count; ++i) tile.at[i] = readLogit(widen(from[i]));
}

template <class Logit>
void loadPart(const Logit* from, int32_t count, Tile& tile) {
  if (count == kTileSize) return widenInto(from, kTileSize, tile);
  std::fill_n(tile.at, kTileSize, -kInfinity);
  widenInto(from, count, tile);
}

inline void load(Floats from, int32_t count, Tile& tile) {
  switch (from.type) {
    case DataType::kBf16: return loadPart(static_cast<const Bf16*>(from.data), count, tile);
    case DataType::kFp16: return loadPart(static_cast<const Fp16*>(from.data), count, tile);
    default: return loadPart(static_cast<const float*>(from.data), count, tile);
  }
}

inline void add(const Tile& amounts, Tile& tile) {
#pragma omp simd
  for (int32_t i = 0; i < kTileSize; ++i) tile.at[i] += amounts.at[i];
}

inline void mask(const uint32_t* allowed, int32_t words, Tile& tile) {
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

inline void applyMarks(const Edits& edits, int32_t first, Tile& tile) {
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

inline float maximum(const Tile& tile) { return maximumOf(tile.at); }

inline uint32_t tileMass(const Tile& tile, Scale scale) {
  uint32_t sum = 0;
#pragma omp simd reduction(+ : sum)
  // NOLINTNEXTLINE(modernize-loop-convert): the indexed loop is the one that vectorises well.
  for (int32_t i = 0; i < kTileSize; ++i) sum += scale.tileWeight(tile.at[i]);
  return sum;
}

inline Rank peak(const TileSummary* summaries, int32_t tiles) {
  Rank highest = 0;
  for (int32_t tile = 0; tile < tiles; ++tile) {
    highest = larger(highest, rankOf(summaries[tile].maximum, tile * kTileSize));
  }
  return highest;
}

inline Mass totalMass(const TileSummary* summaries, int32_t tiles, Scale scale) {
  Mass sum = 0;
  for (int32_t tile = 0; tile < tiles; ++tile) sum += scale.massOf(summaries[tile]);
  return sum;
}

inline int32_t tileBounds(const TileSummary* summaries, const RoughTileClock* clocks, int32_t tiles,
                          Rank floor, Scale scale, float* out) {
  const Threshold threshold(floor);
  for (int32_t tile = 0; tile < tiles; ++tile) {
    const float maximum = summaries[tile].maximum;
    const float bound = roughScore(scale.log2Weight(maximum), clocks[tile].earliest());
    out[tile] = threshold.reaches(maximum, tile) ? bound : -kInfinity;
  }
  pad(out, tiles);
  return placeOfHighest(out, tiles);
}

inline int32_t count(const Tile& tile, int32_t first, Rank floor) {
  const Threshold threshold(floor);
  int32_t sum = 0;
  if (threshold.admits(valueOf(floor), first + kTileSize - 1)) {
    // No tie loses, so the ids need no look.
    const Vector least = hn::Set(Tag(), valueOf(floor));
    for (int32_t i = 0; i < kTileSize; i += lanes()) {
      sum += static_cast<int32_t>(hn::CountTrue(Tag(), hn::Ge(loadVector(tile.at + i), least)));
    }
    return sum;
  }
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

inline Mass mass(const Tile& tile, int32_t first, Rank floor, Scale scale) {
  const Tile weights = weightsFrom(tile, first, floor, scale);
  Mass sum = 0;
  for (const float weight : weights.at) sum += nearestUint64(weight);
  return sum;
}

inline Mass estimateMass(const Tile& tile, int32_t first, Rank floor, Scale scale) {
  const Tile weights = weightsFrom(tile, first, floor, scale);
  Vector sum = hn::Zero(Tag());
  for (size_t i = 0; i < kTileSize; i += hn::Lanes(Tag())) {
    sum = hn::Add(sum, hn::Load(Tag(), weights.at + i));
  }
  return nearestUint64(hn::GetLane(hn::SumOfLanes(Tag(), sum)));
}

}  // namespace tokendraw::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
