// The one read of a row. A cluster's warps take tiles in turn and send the summaries to the team.
#pragma once

#include "kernels/draw/cuda/early_race.cuh"
#include "kernels/draw/cuda/reader.cuh"

namespace tokendraw::kernels::cuda {

TD_SHARED uint32_t roughTileMass(const Values& values, Scale scale) {
  float sum = 0;
#pragma unroll
  for (const float value : values.at) sum += roughExp2(scale.log2Weight(value));
  // The cap keeps the sum from wrapping.
  return WarpSum{}(nearestUint32(fminf(sum * (1 << kTileMassBits), 0x1p27F - 8)));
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
    reader_.prefetchRest();
  }

  /// Returns whether this block belongs to the team, and so now holds all summaries.
  TD_SHARED bool finish(Needs needs) {
    Workspace& space = workspace();
    team_size_ = needs.any(Needs::kWideLooks) ? clusterSize() : 1;
    const bool early = racesEarly(needs);
    WarpReport report{};
    // Once the team has heard from every warp, none still reads the state that closing changes.
    const bool reports = Reader::kEdits || early || needs.any(Needs::kUnmaskedCount);
    int reports_to = laneIndex();
    if (early) {
      reports_to = raceEarly(report) ? 0 : team_size_;
    } else {
      if (needs.any(Needs::kTileClocks)) sendTileClocks();
      if (Reader::kEdits && needs.any(Needs::kEdits)) {
        report.unmasked = summariseFully<true>(needs);
      } else if (needs.any(Needs::kRaw | Needs::kMass)) {
        report.unmasked = summariseFully<false>(needs);
      } else {
        while (hasBatch(0)) summariseMaxima();
      }
    }
    if (reports && reports_to < team_size_) {
      space.mailbox.send(space.reports[clusterRank() * kWarps + warpIndex()], report, reports_to);
    }
    const size_t per_tile =
        sizeof(TileSummaries) + (needs.any(Needs::kTileClocks) ? sizeof(RoughTileClock) : 0);
    const auto bytes =
        static_cast<int>(tiles() * per_tile + (reports ? stride() * sizeof report : 0));
    if (clusterRank() >= team_size_) return false;
    Stopwatch::lap(Stage::kPass);
    space.mailbox.receive(bytes);
    return true;
  }

 private:
  /// Two batches in flight are enough for the memory's full rate.
  static constexpr int kBatch = Reader::kBatch;
  using Batch = Several<typename Reader::Stored, kBatch>;
  using Groups = Several<int, kBatch>;
  using Maxima = Several<float, kBatch>;

  TD_SHARED static int stride() { return clusterSize() * kWarps; }
  TD_SHARED int tiles() const { return reader_.row().tiles; }
  TD_SHARED int tileAhead(int n) const { return first_ + n * stride(); }
  TD_SHARED bool hasBatch(int ahead) const { return tileAhead(ahead * kBatch) < tiles(); }

  /// Of the batch that many after the current one.
  TD_SHARED Groups groupsOf(int ahead) const {
    Groups groups;
#pragma unroll
    for (int n = 0; n < kBatch; ++n) groups.at[n] = groupOfLane(tileAhead(ahead * kBatch + n));
    return groups;
  }

  TD_SHARED Batch load(int ahead) const { return reader_.loadLogits(groupsOf(ahead)); }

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

  /// Takes two batches. Lane l gets the maximum of their l-th tile.
  TD_SHARED float summariseMaxima() {
    int32_t key = 0;
    const auto reduce = [&](Batch& batch, int ahead) {
      const auto logits = reader_.settle(batch, groupsOf(ahead));
#pragma unroll
      for (int n = 0; n < kBatch; ++n) {
        const int32_t bits = __float_as_int(logits.at[n].maximum());
        const int32_t highest = __reduce_max_sync(kAllLanes, flipNegative(bits));
        if (laneIndex() % (2 * kBatch) == ahead * kBatch + n) key = highest;
      }
      if (hasBatch(ahead + 2)) batch = load(ahead + 2);
    };
    reduce(current_, 0);
    reduce(next_, 1);
    const float maximum = __int_as_float(flipNegative(key));
    send<2 * kBatch>({{maximum, 0}, {}});
    first_ = tileAhead(2 * kBatch);
    return maximum;
  }

  /// Gives lane l the result of `of(n)` for the batch's tile n = l % kBatch.
  template <class Of>
  TD_SHARED static auto ownOf(Of of) {
    decltype(of(0)) own{};
#pragma unroll
    for (int n = 0; n < kBatch; ++n) {
      const auto result = of(n);
      own = laneIndex() % kBatch == n ? result : own;
    }
    return own;
  }

  /// Applies the edits and returns the tiles' maxima. Unless `all`, those alone are right.
  /// Bit n of `marked` says whether marks had a part in the n-th.
  TD_SHARED static Maxima edit(const Reader& reader, Several<Values, kBatch>& values,
                               const Groups& groups, const Several<GroupEdits, kBatch>& edits,
                               const Maxima& raw, bool all, uint32_t& marked) {
    reader.biasAndMask(values, groups, edits);
    // No mask may hide an invalid logit.
    const auto lane_maximum = [&](int n) {
      return raw.at[n] < kInfinity ? values.at[n].maximum() : raw.at[n];
    };
    Maxima maxima;
    bool stale[kBatch];
#pragma unroll
    for (int n = 0; n < kBatch; ++n) {
      const float own = lane_maximum(n);
      maxima.at[n] = warpMaximum(own);
      stale[n] = __any_sync(kAllLanes, edits.at[n].codes != 0 && (all || own == maxima.at[n]));
    }
#pragma unroll
    for (int n = 0; n < kBatch; ++n) {
      if (!stale[n]) continue;
      marked |= 1U << n;
      values.at[n] = applyMarks(values.at[n], groups.at[n], edits.at[n].codes);
      maxima.at[n] = warpMaximum(lane_maximum(n));
    }
    return maxima;
  }

  /// Returns how many unmasked tokens the warp met, if the plan needs to know.
  template <bool kEdited>
  TD_SHARED uint32_t summariseFully(Needs needs) {
    const Reader reader(reader_.row(), kEdited ? View::kProcessed : View::kRaw);
    const float factor = workspace().plan.sampling.factor;
    uint32_t unmasked = 0;
    auto next_edits = reader.loadEdits(groupsOf(0));
    for (; hasBatch(0); first_ = tileAhead(kBatch)) {
      const Groups groups = groupsOf(0);
      auto edits = next_edits;
      reader.addPending(edits, groups);
      const Batch stored = current_;
      current_ = next_;
      next_ = load(2);
      next_edits = reader.loadEdits(groupsOf(1));
      const auto logits = reader.settle(stored, groups);
      Several<Values, kBatch> values;
      Maxima lane_maxima;
#pragma unroll
      for (int n = 0; n < kBatch; ++n) {
        lane_maxima.at[n] = logits.at[n].maximum();
        values.at[n] = logits.at[n].unpack();
      }

      TileSummaries own{};
      Maxima maxima{};
      if (!kEdited || needs.any(Needs::kRaw)) {
#pragma unroll
        for (int n = 0; n < kBatch; ++n) maxima.at[n] = warpMaximum(lane_maxima.at[n]);
      }
      const auto maximum = [&](int n) { return maxima.at[n]; };
      if (needs.any(Needs::kRaw)) {
        own.raw = {ownOf(maximum), ownOf([&](int n) {
                     return tileMass(values.at[n], {maxima.at[n], Scale::factorFor(1)});
                   })};
      }
      uint32_t marked = 0;
      if (kEdited) {
        maxima = edit(reader, values, groups, edits, lane_maxima,
                      needs.any(Needs::kMass) || reader.marksRaise(), marked);
      }
      own.processed = {ownOf(maximum), own.raw.mass};
      if (kEdited && needs.any(Needs::kPivot))
        own.processed.mass = marked >> laneIndex() % kBatch & 1;
      if (needs.any(Needs::kMass) && !needs.any(Needs::kRawIsProcessed)) {
        own.processed.mass =
            needs.any(Needs::kExactMass)
                ? ownOf([&](int n) { return tileMass(values.at[n], {maxima.at[n], factor}); })
                : ownOf([&](int n) { return roughTileMass(values.at[n], {maxima.at[n], factor}); });
      }
      send<kBatch>(own);
      if (!needs.any(Needs::kUnmaskedCount)) continue;
#pragma unroll
      for (const Values& tile : values.at) {
#pragma unroll
        for (const float value : tile.at) unmasked += value > -kInfinity ? 1 : 0;
      }
    }
    return WarpSum{}(unmasked);
  }

  TD_SHARED void sendClock(int tile, RoughTileClock clock) const {
    Workspace& space = workspace();
#pragma unroll 1
    for (int block = 0; block < (tile < tiles() ? team_size_ : 0); ++block) {
      space.mailbox.send(space.clocks(tiles())[tile], clock, block);
    }
  }

  /// The last warps, which have the fewest tiles to read, take 32 clocks each.
  TD_SHARED void sendTileClocks() const {
    const int turn = (kWarps - 1 - warpIndex()) * clusterSize() + clusterRank();
#pragma unroll 1
    for (int tile = turn * kLanes + laneIndex(); tile < tiles(); tile += stride() * kLanes) {
      sendClock(tile, workspace().plan.clocks.roughTile(tile));
    }
  }

  /// Keeps the memory busy while the warp races its first tile. A lane takes a line.
  TD_SHARED void prefetchSecondTurn() const {
    constexpr int kLinesPerTile = kLanes / (2 * kBatch);
    const int token = tileAhead(2 * kBatch + laneIndex() / kLinesPerTile) * kTileSize +
                      laneIndex() % kLinesPerTile * (kTileSize / kLinesPerTile);
    if (token >= reader_.row().vocab_size) return;
    asm volatile("prefetch.global.L2 [%0];" ::"l"(
        static_cast<const typename Reader::Logit*>(reader_.row().logits) + token));
  }

  /// The whole pass of a row that races early. Returns whether this lane holds the report.
  TD_SHARED bool raceEarly(WarpReport& report) {
    constexpr int kTurn = 2 * kBatch;
    EarlyRace race(reader_);
    int own_tile = 0;
    RoughTileClock own_clock{};
#pragma unroll 1
    for (int done = 0; hasBatch(0); done += kTurn) {
      if (done % kLanes == 0) {
        own_tile = tileAhead(laneIndex());
        own_clock = workspace().plan.clocks.roughTile(own_tile);
        sendClock(own_tile, own_clock);
      }
      if (done == 0) {
        prefetchSecondTurn();
        race.enter(own_tile, own_clock, 0);
      }
      const float maximum = summariseMaxima();
      const bool fresh = inRange(laneIndex() - done % kLanes, kTurn) && done + laneIndex() > 0;
      race.enterHopeful(own_tile, own_clock, fresh ? maximum : -kInfinity);
    }
    return race.finish(report);
  }

  Reader reader_;
  int first_;
  int team_size_ = 1;
  Batch current_;
  Batch next_;
};

}  // namespace tokendraw::kernels::cuda
