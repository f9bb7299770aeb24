// What the vector loops are built from.

// It is included once for each of Highway's targets, which flips the toggle.
#if defined(TOKENDRAW_VECTORS_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOKENDRAW_VECTORS_H
#undef TOKENDRAW_VECTORS_H
#else
#define TOKENDRAW_VECTORS_H
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "kernels/draw/cpu/loops.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::kernels::cpu::HWY_NAMESPACE {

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

/// Bit i tells of lane i.
template <class D>
HWY_INLINE uint32_t bitsOfMask(D tag, hn::Mask<D> set) {
  uint8_t bytes[8] = {};
  hn::StoreMaskBits(tag, set, bytes);
  return bytes[0] | uint32_t{bytes[1]} << 8;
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

}  // namespace tokendraw::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
