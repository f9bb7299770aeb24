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

inline __device__ __noinline__ Values addSharedBias(Values values, int tile) {
  const Floats bias = workspace().plan.edits.shared_bias;
  const int vocab_size = workspace().vocab_size;
  Values amounts;
  switch (bias.type) {
    case DataType::kBf16: amounts = loadValues<Bf16>(bias.data, vocab_size, tile); break;
    case DataType::kFp16: amounts = loadValues<Fp16>(bias.data, vocab_size, tile); break;
    default: amounts = loadValues<float>(bias.data, vocab_size, tile);
  }
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) values.at[i] += amounts.at[i];
  return values;
}

/// Few tokens are marked, so each lane loops over just its own.
TD_SHARED void applyMarks(Values& values, int tile, uint32_t codes) {
  const Edits& edits = workspace().plan.edits;
  while (codes != 0) {
    const auto [at, code] = TokenMarks::takeMark(codes);
    const float value =
        edits.marks.edit(values.pick(at), firstTokenOfLane(tile) + at, code, edits.penalties);
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) values.at[i] = at == i ? value : values.at[i];
  }
}

/// How one kernel reads its rows: their type, and whether they can have edits.
template <class LogitType, bool kCanEdit>
struct Reader {
  using Logit = LogitType;
  static constexpr bool kEdits = kCanEdit;
  /// Enough loads in flight for the memory's full rate.
  static constexpr int kBatch = 16 / Packed<Logit>::kWords;

  template <int kCount>
  TD_SHARED static Several<LaneEdits, kCount> loadEdits(const Several<int, kCount>& tiles,
                                                        bool edited) {
    Several<LaneEdits, kCount> lanes;
    if (!kEdits || !edited) return lanes;
    const uint32_t* codes = workspace().plan.edits.marks.codes;
    const auto* mask = reinterpret_cast<const uint8_t*>(workspace().plan.edits.mask);
#pragma unroll
    for (int n = 0; n < kCount; ++n) {
      const int group = tiles.at[n] * kLanes + laneIndex();
      const bool inside = group * kPerLane < workspace().vocab_size;
      if (inside && codes != nullptr) lanes.at[n].codes = __ldca(codes + group);
      if (inside && mask != nullptr) lanes.at[n].allowed = __ldca(mask + group);
    }
    return lanes;
  }

  TD_SHARED static void edit(Values& values, int tile, LaneEdits lane) {
    if (workspace().plan.edits.shared_bias.data != nullptr) values = addSharedBias(values, tile);
    applyMarks(values, tile, lane.codes);
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      if ((lane.allowed >> i & 1) == 0) values.at[i] = -kInfinity;
    }
  }

  TD_SHARED static bool edited(View view) {
    return kEdits && view == View::kProcessed && workspace().plan.edits.any();
  }

  /// Calls `visit(tile, values)` for the tiles up to the first `kNoTile`.
  template <int kCount, class Visit>
  TD_SHARED static void read(View view, Several<int, kCount> tiles, Visit& visit) {
    const bool editing = edited(view);
    auto logits = loadTiles<Logit>(workspace().logits.data, workspace().vocab_size, tiles);
    auto lanes = loadEdits(tiles, editing);
#pragma unroll 1
    for (int n = 0; n < kCount && tiles.at[0] != kNoTile; ++n) {
      const int tile = tiles.pop();
      Values values = logits.pop().unpack();
      if (editing) edit(values, tile, lanes.pop());
      visit(tile, values);
    }
  }
};

}  // namespace tokendraw::kernels::cuda
