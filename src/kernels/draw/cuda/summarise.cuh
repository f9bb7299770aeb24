// The one read of a row. A cluster's warps take tiles in turn and send the summaries to the team.
#pragma once

#include "kernels/draw/cuda/reader.cuh"

namespace tokendraw::kernels::cuda {

TD_SHARED TileSummary summariseTile(const Values& values, float lane_maximum, float factor,
                                    bool weigh) {
  const float maximum = warpMaximum(lane_maximum);
  if (!weigh) return {maximum, 0};
  const Scale scale{maximum, factor};
  uint32_t mass = 0;
#pragma unroll
  for (const float value : values.at) mass += scale.tileWeight(value);
  return {maximum, WarpSum{}(mass)};
}

template <class Reader>
class StreamingPass {
 public:
  /// Starts the first loads, which need nothing from the row's plan.
  TD_SHARED StreamingPass(const void* row, int vocab_size)
      : row_(row), vocab_size_(vocab_size), first_(clusterRank() * kWarps + warpIndex()) {
    load();
  }

  /// Returns whether this block belongs to the team, and so now holds all summaries.
  TD_SHARED bool finish() {
    Workspace& space = workspace();
    const RowPlan& plan = space.plan;
    const bool raw = plan.wants.raw();
    uint32_t unmasked = 0;
    if (raw || plan.needsMass() || Reader::edited(View::kProcessed)) {
      unmasked = summariseFully();
    } else {
      summariseMaxima();
    }
    // Every warp reports, so once the team has heard from all, none still reads the row's state.
    if (laneIndex() < space.team_size) {
      space.mailbox.send(space.reports[clusterRank() * kWarps + warpIndex()], unmasked, 0,
                         laneIndex());
    }
    if (clusterRank() >= space.team_size) return false;
    space.mailbox.receive(space.tiles * (raw ? 2 : 1) + stride());
    return true;
  }

 private:
  static constexpr int kBatch = Reader::kBatch;

  TD_SHARED static int stride() { return clusterSize() * kWarps; }

  TD_SHARED Several<int, kBatch> batch() const {
    Several<int, kBatch> tiles;
#pragma unroll
    for (int n = 0; n < kBatch; ++n) tiles.at[n] = first_ + n * stride();
    return tiles;
  }

  TD_SHARED void load() { logits_ = loadTiles<typename Reader::Logit>(row_, vocab_size_, batch()); }

  TD_SHARED bool advance() {
    first_ += kBatch * stride();
    if (first_ * kTileSize >= vocab_size_) return false;
    load();
    return true;
  }

  TD_SHARED static void send(TileSummary& to, TileSummary summary, int team_size) {
    if (laneIndex() < team_size) {
      workspace().mailbox.send(to, bitsOf(summary.maximum), summary.mass, laneIndex());
    }
  }

  TD_SHARED void summariseMaxima() {
    TileSummary* summaries = workspace().summaries(View::kProcessed);
    const int team_size = workspace().team_size;
    do {
      float maxima[kBatch];
#pragma unroll
      for (int n = 0; n < kBatch; ++n) maxima[n] = warpMaximum(logits_.at[n].maximum());
#pragma unroll
      for (int n = 0; n < kBatch; ++n) {
        const int tile = first_ + n * stride();
        if (tile * kTileSize < vocab_size_) send(summaries[tile], {maxima[n], 0}, team_size);
      }
    } while (advance());
  }

  /// Returns how many unmasked tokens the warp met, if the plan needs to know.
  TD_SHARED uint32_t summariseFully() {
    Workspace& space = workspace();
    const bool edited = Reader::edited(View::kProcessed);
    const bool raw = space.plan.wants.raw();
    const bool alike = space.plan.rawEqualsProcessed();
    const bool weigh = space.plan.needsMass();
    const bool count = space.plan.needsUnmaskedCount();
    const float factor = weigh ? Scale::factorFor(space.plan.sampling.temperature) : 0;
    TileSummary* summaries = space.summaries(View::kProcessed);
    TileSummary* raw_summaries = space.summaries(View::kRaw);
    const int team_size = space.team_size;
    uint32_t unmasked = 0;
    do {
      auto lanes = Reader::loadEdits(batch(), edited);
      int tile = first_;
#pragma unroll 1
      for (int n = 0; n < kBatch && tile * kTileSize < vocab_size_; ++n, tile += stride()) {
        float maximum = logits_.at[0].maximum();
        Values values = logits_.pop().unpack();
        if (raw && !alike) {
          send(raw_summaries[tile], summariseTile(values, maximum, Scale::factorFor(1), true),
               team_size);
        }
        if (edited) {
          Reader::edit(values, tile, lanes.pop());
          // No mask may hide an invalid logit.
          if (maximum < kInfinity) maximum = values.maximum();
        }
        const TileSummary summary = summariseTile(values, maximum, factor, weigh);
        send(summaries[tile], summary, team_size);
        if (raw && alike) send(raw_summaries[tile], summary, team_size);
        if (count) {
#pragma unroll
          for (const float value : values.at) unmasked += value > -kInfinity ? 1 : 0;
        }
      }
    } while (advance());
    return WarpSum{}(unmasked);
  }

  const void* row_;
  int vocab_size_;
  int first_;
  Several<Packed<typename Reader::Logit>, kBatch> logits_;
};

}  // namespace tokendraw::kernels::cuda
