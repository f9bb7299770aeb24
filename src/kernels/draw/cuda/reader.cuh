// From stored logits to processed values, in registers.
#pragma once

#include "kernels/draw/cuda/tiles.cuh"

namespace tokendraw::kernels::cuda {

static_assert(kPerLane == TokenMarks::kPerWord && kPerLane == 8,
              "a lane has one word of marks and one byte of the mask");

struct LaneEdits {
  uint32_t codes = 0;
  uint32_t allowed = 0xff;
};

TD_SHARED void addSharedBias(Values& values, int vocab_size, int tile) {
  const Floats bias = workspace().plan.edits.shared_bias;
  Values amounts{};
  if (!fitsAlignedLoads(reinterpret_cast<uintptr_t>(bias.data),
                        workspace().plan.edits.shared_bias_size)) {
#pragma unroll 1
    for (int n = 0; n < kPerLane; ++n) {
#pragma unroll
      for (int i = 1; i < kPerLane; ++i) amounts.at[i - 1] = amounts.at[i];
      amounts.at[kPerLane - 1] =
          readLogit(bias[smaller(firstTokenOfLane(tile) + n, vocab_size - 1)]);
    }
  } else if (bias.type == DataType::kFp32) {
    amounts = loadAligned<float>(bias.data, vocab_size, tile).unpack();
  } else if (bias.type == DataType::kBf16) {
    amounts = loadAligned<Bf16>(bias.data, vocab_size, tile).unpack();
  } else {
    amounts = loadAligned<Fp16>(bias.data, vocab_size, tile).unpack();
  }
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    if (firstTokenOfLane(tile) + i < vocab_size) values.at[i] += amounts.at[i];
  }
}

TD_SHARED void applyMarks(Values& values, int tile, uint32_t codes) {
  const Edits& edits = workspace().plan.edits;
  const Penalties penalties = edits.penalties;
  uint32_t look_ups = TokenMarks::lookUpsIn(codes);
  codes &= ~(look_ups * TokenMarks::kLookUp);
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    values.at[i] = penalties.apply(values.at[i], TokenMarks::codeAt(codes, i));
  }
  while (look_ups != 0) {
    const int at = highestBit(look_ups) / 4;
    look_ups ^= 1U << 4 * at;
    const float value = edits.marks.lookUp(values.pick(at), firstTokenOfLane(tile) + at, penalties);
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) values.at[i] = at == i ? value : values.at[i];
  }
}

TD_SHARED void applyMask(Values& values, uint32_t allowed) {
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    if ((allowed >> i & 1) == 0) values.at[i] = -kInfinity;
  }
}

/// Reads one view of a row. Each kernel has one kind: a type, an alignment, and edits or none.
template <class LogitType, bool kAligned, bool kCanEdit>
class Reader {
 public:
  using Logit = LogitType;
  static constexpr bool kEdits = kCanEdit;

  struct Loaded {
    Packed<Logit> logits;
    LaneEdits edits;
  };

  TD_SHARED explicit Reader(const RowShape& row) : row_(row) {}
  TD_SHARED explicit Reader(View view) : row_(workspace().row) { see(view); }

  /// From here on, loads bring the view's edits with them.
  TD_SHARED void see(View view) {
    if (!kEdits || view == View::kRaw) return;
    const Edits& edits = workspace().plan.edits;
    codes_ = edits.marks.codes;
    mask_ = reinterpret_cast<const uint8_t*>(edits.mask);
    biased_ = edits.shared_bias.data != nullptr;
  }

  TD_SHARED const RowShape& row() const { return row_; }

  /// Issues the loads for several tiles before any is used.
  template <int kCount>
  TD_SHARED Several<Packed<Logit>, kCount> loadLogits(int first, int stride) const {
    if constexpr (kAligned) {
      Several<Packed<Logit>, kCount> loaded;
#pragma unroll
      for (int n = 0; n < kCount; ++n) {
        loaded.at[n] = loadAligned<Logit>(row_.logits, row_.vocab_size, first + n * stride);
      }
      return loaded;
    } else {
      return loadUnaligned<Logit, kCount>(row_.logits, row_.vocab_size, first, stride);
    }
  }

  TD_SHARED LaneEdits loadEdits(int tile) const {
    LaneEdits edits;
    const uint32_t lane = tile * kLanes + laneIndex();
    const bool inside = lane * kPerLane < static_cast<uint32_t>(row_.vocab_size);
    if (inside && codes_ != nullptr) edits.codes = __ldca(codes_ + lane);
    if (inside && mask_ != nullptr) edits.allowed = __ldca(mask_ + lane);
    return edits;
  }

  TD_SHARED Loaded load(int tile) const { return {loadLogits<1>(tile, 0).at[0], loadEdits(tile)}; }

  /// Starts a tile, of this lane's own choosing, on its way to L2.
  TD_SHARED void prefetch(int tile) const {
    constexpr int kPerLine = 128 / sizeof(Logit);
    const Logit* first = static_cast<const Logit*>(row_.logits) + tile * kTileSize;
    if (tile + 1 >= row_.tiles) return;
#pragma unroll
    for (int i = 0; i < kTileSize; i += kPerLine)
      asm volatile("prefetch.global.L2 [%0];" ::"l"(first + i));
  }

  /// All edits but the marks. A masked token stays masked under those, so they may come last.
  TD_SHARED void biasAndMask(Values& values, int tile, LaneEdits edits) const {
    if (biased_) addSharedBias(values, row_.vocab_size, tile);
    if (mask_ != nullptr) applyMask(values, edits.allowed);
  }

  TD_SHARED static void mark(Values& values, int tile, LaneEdits edits) {
    if (kEdits && edits.codes != 0) applyMarks(values, tile, edits.codes);
  }

  TD_SHARED Values valuesOf(Loaded loaded, int tile) const {
    maskBeyondRow(loaded.logits, row_.vocab_size, tile);
    Values values = loaded.logits.unpack();
    biasAndMask(values, tile, loaded.edits);
    mark(values, tile, loaded.edits);
    return values;
  }

  TD_SHARED Values read(int tile) const { return valuesOf(load(tile), tile); }

 private:
  RowShape row_;
  const uint32_t* codes_ = nullptr;
  const uint8_t* mask_ = nullptr;
  bool biased_ = false;
};

}  // namespace tokendraw::kernels::cuda
