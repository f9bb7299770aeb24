// Highway compiles this file once for each instruction set. Loops over a shared rule are left to
// the compiler's vectoriser, so that the rule is written once.
#include "kernels/draw/cpu/loops.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "kernels/draw/short_list.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/draw/cpu/loops.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tokendraw::kernels::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// No more lanes than a mask word has bits for.
using Tag = hn::CappedTag<float, kBlockSize>;
using Vector = hn::Vec<Tag>;
using WordTag = hn::RebindToUnsigned<Tag>;
using TokenTag = hn::RebindToSigned<Tag>;

HWY_INLINE int32_t lanes() { return static_cast<int32_t>(hn::Lanes(Tag())); }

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

HWY_INLINE float highestLane(Vector values) {
#if HWY_TARGET == HWY_EMU128
  // The emulation's search starts from the lowest finite value.
  if (hn::AllTrue(Tag(), hn::Eq(values, hn::Set(Tag(), -kInfinity)))) return -kInfinity;
#endif
  return hn::GetLane(hn::MaxOfLanes(Tag(), values));
}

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

void maxima(Floats row, int32_t tiles, TileSummary* summaries) {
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

void load(Floats from, int32_t count, Tile& tile) {
  switch (from.type) {
    case DataType::kBf16: return loadPart(static_cast<const Bf16*>(from.data), count, tile);
    case DataType::kFp16: return loadPart(static_cast<const Fp16*>(from.data), count, tile);
    default: return loadPart(static_cast<const float*>(from.data), count, tile);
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
HWY_INLINE uint32_t bitsOfMask(D tag, hn::Mask<D> set) {
  uint8_t bytes[8] = {};
  hn::StoreMaskBits(tag, set, bytes);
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

Rank peak(const TileSummary* summaries, int32_t tiles) {
  Rank highest = 0;
  for (int32_t tile = 0; tile < tiles; ++tile) {
    highest = larger(highest, rankOf(summaries[tile].maximum, tile * kTileSize));
  }
  return highest;
}

Mass totalMass(const TileSummary* summaries, int32_t tiles, Scale scale) {
  Mass sum = 0;
  for (int32_t tile = 0; tile < tiles; ++tile) sum += scale.massOf(summaries[tile]);
  return sum;
}

/// Runs past `count` to the end of a block, which spares a short list the scalar remainder.
template <class Body>
HWY_INLINE void inBlocks(int32_t count, Body body) {
  for (int32_t first = 0; first < count; first += kBlockSize) {
#pragma omp simd
    for (int32_t i = first; i < first + kBlockSize; ++i) body(i);
  }
}

/// Fills the block that follows `size` values with -inf.
HWY_INLINE void pad(float* values, int32_t size) {
  std::fill_n(values + size, kBlockSize, -kInfinity);
}

HWY_INLINE void pad(const Candidates& candidates) {
  pad(candidates.values, candidates.size);
  std::fill_n(candidates.tokens + candidates.size, kBlockSize, 0);
}

/// The first place of the highest, which must be followed by padding.
HWY_INLINE int32_t placeOfHighest(const float* values, int32_t size) {
  Vector highest = loadVector(values);
  for (int32_t i = 0; i < size; i += lanes()) highest = hn::Max(highest, loadVector(values + i));
  highest = hn::Set(Tag(), highestLane(highest));
  for (int32_t i = 0; i < size; i += lanes()) {
    const intptr_t lane = hn::FindFirstTrue(Tag(), hn::Eq(loadVector(values + i), highest));
    if (lane >= 0) return i + static_cast<int32_t>(lane);
  }
  return 0;
}

void tileClocks(const Clocks& given, int32_t tiles, RoughTileClock* out) {
  const Clocks clocks = given;
  inBlocks(tiles, [&](int32_t tile) HWY_ATTR { out[tile] = clocks.roughTile(tile); });
}

int32_t tileBounds(const TileSummary* summaries, const RoughTileClock* clocks, int32_t tiles,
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

int32_t count(const Tile& tile, int32_t first, Rank floor) {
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

void gather(const Tile& tile, int32_t first, float least, Candidates& to) {
  Candidates found = to;
  auto tokens = hn::Add(hn::Iota(TokenTag(), 0), hn::Set(TokenTag(), first));
  for (int32_t i = 0; i < kTileSize; i += lanes()) {
    append(loadVector(tile.at + i), tokens, hn::Set(Tag(), least), found);
    tokens = hn::Add(tokens, hn::Set(TokenTag(), lanes()));
  }
  to.size = found.size;
}

void sift(Candidates& candidates, float least) {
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
  Vector least = hn::Set(Tag(), kInfinity);
  Vector highest = hn::Set(Tag(), -kInfinity);
  size_t count = 0;
  for (int32_t i = 0; i < size; i += lanes()) {
    const Vector some = loadVector(values + i);
    const auto above = hn::Ge(some, hn::Set(Tag(), at));
    least = hn::IfThenElse(above, hn::Min(least, some), least);
    highest = hn::IfThenElse(above, highest, hn::Max(highest, some));
    count += hn::CountTrue(Tag(), above);
  }
  return {{hn::GetLane(hn::MinOfLanes(Tag(), least)), static_cast<int32_t>(count)},
          highestLane(highest)};
}

Level level(float* values, int32_t size, int32_t count, int32_t slack) {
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

void ranks(const Candidates& given, Rank* out) {
  const Candidates candidates = given;
  pad(candidates);
  inBlocks(candidates.size, [&](int32_t i) HWY_ATTR {
    out[i] = rankOf(candidates.values[i], candidates.tokens[i]);
  });
}

void sortFew(const Rank* given, int32_t count, Rank* out) {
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
    return inBlocks(candidates.size,
                    [&](int32_t i) HWY_ATTR { out[i] = clocks.tokenWord(candidates.tokens[i]); });
  }
  // One call serves four neighbours, so the whole tile takes fewer.
  const int32_t first = tileOf(candidates.tokens[0]) * kTileSize;
  uint32_t words[4][kCalls];
  inBlocks(kCalls, [&](int32_t call) HWY_ATTR {
    const PhiloxWords four = clocks.tokenWords(first + 4 * call);
    for (int32_t i = 0; i < 4; ++i) words[i][call] = four.words[i];
  });
  inBlocks(candidates.size, [&](int32_t i) HWY_ATTR {
    const auto token = static_cast<uint32_t>(candidates.tokens[i]);
    out[i] = words[token % 4][token / 4 % kCalls];
  });
}

int32_t heat(const Candidates& given, Rank floor, Scale scale, const Clocks& clocks,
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

void weights(const Rank* list, int32_t count, Scale scale, Mass* out) {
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

void scores(const Rank* list, int32_t count, Scale scale, const Clocks& given,
            const RoughTileClock* tile_clocks, float* out) {
  const Clocks clocks = given;
  if (tile_clocks == nullptr) {
    return inBlocks(count,
                    [&](int32_t i) HWY_ATTR { out[i] = listedScore(list[i], scale, clocks); });
  }
  for (int32_t first = 0; first < count; first += kBlockSize) {
    RoughTileClock own[kBlockSize];
    for (int32_t i = 0; i < kBlockSize; ++i) own[i] = tile_clocks[tileOf(tokenOf(list[first + i]))];
    inBlocks(kBlockSize, [&](int32_t i) HWY_ATTR {
      out[first + i] = listedScore(list[first + i], scale, clocks, own[i]);
    });
  }
}

}  // namespace

const Loops* loopsOfTarget() {
  static constexpr Loops kLoops{maxima,   load,         add,       mask,       applyMarks, maximum,
                                tileMass, peak,         totalMass, tileClocks, tileBounds, count,
                                mass,     estimateMass, gather,    level,      sift,       ranks,
                                heat,     sortFew,      weights,   scores};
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
