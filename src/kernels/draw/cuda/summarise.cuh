// The one read of a row. A cluster's warps take tiles in turn and send the summaries to the team.
#pragma once

#include "kernels/draw/cuda/reader.cuh"

namespace tokendraw::kernels::cuda {

TD_SHARED uint32_t tileMass(const Values& values, Scale scale) {
  uint32_t mass = 0;
#pragma unroll
  for (const float value : values.at) mass += scale.tileWeight(value);
  return WarpSum{}(mass);
}

template <class Reader>
class StreamingPass {
 public:
  TD_SHARED explicit StreamingPass(const RowShape& row)
      : reader_(row), first_(warpIndex() * clusterSize() + clusterRank()) {}

  /// Starts the first loads, which need nothing from the row's plan.
  TD_SHARED void start() {
    current_ = load(0);
    next_ = load(1);
  }

  /// Returns whether this block belongs to the team, and so now holds all summaries.
  TD_SHARED bool finish(Needs needs) {
    Workspace& space = workspace();
    team_size_ = needs.any(Needs::kWideLooks) ? clusterSize() : 1;
    if (needs.any(Needs::kTileClocks)) sendTileClocks();
    uint32_t unmasked = 0;
    if (Reader::kEdits && needs.any(Needs::kEdits)) {
      unmasked = summariseFully<true>(needs);
    } else if (needs.any(Needs::kRaw | Needs::kMass)) {
      unmasked = summariseFully<false>(needs);
    } else {
      summariseMaxima();
    }
    int bytes =
        tiles() * static_cast<int>(sizeof(TileSummaries) +
                                   (needs.any(Needs::kTileClocks) ? sizeof(RoughTileClock) : 0));
    // Once the team has heard from every warp, none still reads the state that closing changes.
    if (Reader::kEdits || needs.any(Needs::kUnmaskedCount)) {
      uint32_t& report = space.unmasked_by_warp[clusterRank() * kWarps + warpIndex()];
      if (laneIndex() < team_size_) space.mailbox.send(report, unmasked, laneIndex());
      bytes += stride() * static_cast<int>(sizeof report);
    }
    if (clusterRank() >= team_size_) return false;
    space.mailbox.receive(bytes);
    return true;
  }

 private:
  /// Two groups in flight are enough for the memory's full rate.
  static constexpr int kGroup = 16 / Packed<typename Reader::Logit>::kWords;
  using Group = Several<Packed<typename Reader::Logit>, kGroup>;

  TD_SHARED static int stride() { return clusterSize() * kWarps; }
  TD_SHARED int tiles() const { return reader_.row().tiles; }
  TD_SHARED int tileAhead(int n) const { return first_ + n * stride(); }

  /// The group that many after the current one.
  TD_SHARED Group load(int ahead) const {
    return reader_.template loadLogits<kGroup>(tileAhead(ahead * kGroup), stride());
  }

  TD_SHARED Several<LaneEdits, kGroup> loadEdits(int ahead) const {
    Several<LaneEdits, kGroup> edits;
#pragma unroll
    for (int n = 0; n < kGroup; ++n) edits.at[n] = reader_.loadEdits(tileAhead(ahead * kGroup + n));
    return edits;
  }

  /// Lane l holds the summaries of tile l % kCount from the current one on.
  template <int kCount>
  TD_SHARED void send(const TileSummaries& own) const {
    const int tile = tileAhead(laneIndex() % kCount);
    if (tile >= tiles()) return;
#pragma unroll 1
    for (int block = laneIndex() / kCount; block < team_size_; block += kLanes / kCount) {
      workspace().mailbox.send(workspace().summaries()[tile], own, block);
    }
  }

  TD_SHARED void maskLastTile(Group& group, int ahead) const {
    const int last = tiles() - 1;
    if (tileAhead(ahead * kGroup + kGroup - 1) < last || ((first_ ^ last) & (stride() - 1)) != 0)
      return;
#pragma unroll
    for (int n = 0; n < kGroup; ++n) {
      if (tileAhead(ahead * kGroup + n) == last)
        maskBeyondRow(group.at[n], reader_.row().vocab_size, last);
    }
  }

  TD_SHARED void summariseMaxima() {
    do {
      int32_t key = 0;
      const auto reduce = [&](Group& group, int ahead) {
        maskLastTile(group, ahead);
#pragma unroll
        for (int n = 0; n < kGroup; ++n) {
          const int32_t bits = __float_as_int(group.at[n].maximum());
          const int32_t highest = __reduce_max_sync(kAllLanes, flipNegative(bits));
          if (laneIndex() % (2 * kGroup) == ahead * kGroup + n) key = highest;
        }
        if (tileAhead((ahead + 2) * kGroup) < tiles()) group = load(ahead + 2);
      };
      reduce(current_, 0);
      reduce(next_, 1);
      send<2 * kGroup>({{__int_as_float(flipNegative(key)), 0}, {}});
      first_ = tileAhead(2 * kGroup);
    } while (first_ < tiles());
  }

  /// Applies the edits and returns the tile's maximum. Unless `all`, the maximum alone is right.
  TD_SHARED float edit(Values& values, int tile, LaneEdits edits, float raw_maximum,
                       bool all) const {
    reader_.biasAndMask(values, tile, edits);
    // No mask may hide an invalid logit.
    const auto laneMaximum = [&] {
      return raw_maximum < kInfinity ? values.maximum() : raw_maximum;
    };
    if (!all) {
      const float own = laneMaximum();
      const float maximum = warpMaximum(own);
      if (__any_sync(kAllLanes, own == maximum && edits.codes == 0)) return maximum;
    }
    Reader::mark(values, tile, edits);
    return warpMaximum(laneMaximum());
  }

  /// Returns how many unmasked tokens the warp met, if the plan needs to know.
  template <bool kEdited>
  TD_SHARED uint32_t summariseFully(Needs needs) {
    const RowPlan& plan = workspace().plan;
    const bool all_marks = kEdited && (needs.any(Needs::kMass) || !plan.edits.marks_only_lower);
    const float factor = plan.sampling.factor;
    if (kEdited) reader_.see(View::kProcessed);
    uint32_t unmasked = 0;
    Several<LaneEdits, kGroup> next_edits;
    if (kEdited) next_edits = loadEdits(0);
    for (; first_ < tiles(); first_ = tileAhead(kGroup)) {
      const Several<LaneEdits, kGroup> edits = next_edits;
      if (kEdited) next_edits = loadEdits(1);
      maskLastTile(current_, 0);
      TileSummaries own{};
#pragma unroll
      for (int n = 0; n < kGroup; ++n) {
        const int tile = tileAhead(n);
        if (tile >= tiles()) break;
        const float lane_maximum = current_.at[n].maximum();
        Values values = current_.at[n].unpack();
        TileSummary summary{};
        if (!kEdited || needs.any(Needs::kRaw)) summary.maximum = warpMaximum(lane_maximum);
        if (needs.any(Needs::kRaw)) {
          summary.mass = tileMass(values, {summary.maximum, Scale::factorFor(1)});
          if (laneIndex() % kGroup == n) own.raw = summary;
        }
        if (kEdited) summary.maximum = edit(values, tile, edits.at[n], lane_maximum, all_marks);
        if (needs.any(Needs::kMass) && !needs.any(Needs::kRawIsProcessed)) {
          summary.mass = tileMass(values, {summary.maximum, factor});
        }
        if (laneIndex() % kGroup == n) own.processed = summary;
        if (needs.any(Needs::kUnmaskedCount)) {
#pragma unroll
          for (const float value : values.at) unmasked += value > -kInfinity ? 1 : 0;
        }
      }
      current_ = next_;
      if (tileAhead(2 * kGroup) < tiles()) next_ = load(2);
      send<kGroup>(own);
    }
    return WarpSum{}(unmasked);
  }

  /// The last warps, which have the fewest tiles to read, take 32 clocks each.
  TD_SHARED void sendTileClocks() const {
    Workspace& space = workspace();
    const int group = (kWarps - 1 - warpIndex()) * clusterSize() + clusterRank();
#pragma unroll 1
    for (int tile = group * kLanes + laneIndex(); tile < tiles(); tile += stride() * kLanes) {
      const RoughTileClock clock = space.plan.clocks.roughTile(tile);
#pragma unroll 1
      for (int block = 0; block < team_size_; ++block) {
        space.mailbox.send(space.clocks(tiles())[tile], clock, block);
      }
    }
  }

  Reader reader_;
  int first_;
  int team_size_ = 1;
  Group current_;
  Group next_;
};

}  // namespace tokendraw::kernels::cuda
