// A step or a verification on one rank's part of the logits. It commits nothing: each row leaves a
// message, from which the tasks of combine.h make the draw.
#pragma once

#include "kernels/draw/decide.h"
#include "kernels/shards/messages.h"
#include "kernels/speculation/speculation_job.h"

namespace tokendraw::kernels {

struct ShardRound {
  enum Kind {
    kNone,    ///< The vocabulary is not split.
    kTops,    ///< Min-p without top-k needs the whole row's best value before its race.
    kOffers,  ///< The best k, or the winner of the shard's race.
    kCounts,  ///< The drawn token's place among the raw logits.
    kDealt,   ///< Whole rows, from `first_row` on.
  };

  Kind kind = kNone;
  int32_t first_row = 0;
  int32_t origin = 0;  ///< The token of the logits' first column; it starts a tile.
  ShardPost post;

  /// Turns the plan of a whole row into this round's.
  TD_SHARED void adapt(int32_t row, RowPlan& plan) const {
    const uint32_t stamp = stampOf(plan);
    plan.handover = kind == kDealt ? Handover::kDraw : Handover::kList;
    if (kind == kDealt) {
      DrawMessage& message = post.draws.sent[row];
      message.stamp = stamp;
      plan.wants.top_ids = message.topIds();
      plan.wants.top_logprobs = message.topLogprobs(post.limits.top_count);
      return;
    }
    if (kind == kOffers) {
      post.offers.sent[row].stamp = stamp;
    } else {
      numbers().sent[row].stamp = stamp;
    }
    if (plan.status != Status::kRunning) return;
    moveToShard(plan);
    const Sampling sampling = plan.sampling;
    const bool races_over_min_p = !sampling.greedy() && sampling.top_k == 0 && sampling.hasMinP();
    if (kind == kOffers) return planOffer(row, races_over_min_p, plan);
    plan.sampling.temperature = 0;
    plan.wants = Wants();
    if (kind == kTops ? !races_over_min_p : post.counted[row] == kNoToken)
      plan.status = Status::kIdle;
    if (kind == kTops || plan.status != Status::kRunning) return;
    plan.edits = Edits();
    plan.bans = Bans();
    const Rank counted = post.counted[row];
    plan.wants.rank = true;
    // Ties count only if they come before the token.
    plan.wants.counted =
        tokenOf(counted) >= origin ? counted + origin : floorAt(valueOf(counted)) + (Rank{1} << 32);
  }

  template <class Workers>
  TD_SHARED void report(int32_t row, const Draw& draw, Floats logits) const {
    if (kind == kOffers) return offer<Workers>(post.offers.sent[row], draw, logits);
    if (Workers::index() != 0) return;
    if (kind == kDealt) {
      post.draws.sent[row].draw = draw;
    } else {
      numbers().sent[row].bits = kind == kTops ? bitsOf(draw.top) : draw.rank;
    }
  }

 private:
  TD_SHARED const Exchange<NumberMessage>& numbers() const {
    return kind == kTops ? post.tops : post.counts;
  }

  TD_SHARED void moveToShard(RowPlan& plan) const {
    Edits& edits = plan.edits;
    plan.clocks.first_tile = tileOf(origin);
    plan.bans.first_token = edits.marks.first_token = origin;
    if (edits.shared_bias.data != nullptr) edits.shared_bias = edits.shared_bias + origin;
    edits.shared_bias_size -= origin;
    if (edits.marks.codes != nullptr) edits.marks.codes += origin / TokenMarks::kPerWord;
    if (edits.mask != nullptr) edits.mask += origin / kMaskWordBits;
    TD_FOR (int32_t i = 0; i < edits.pending.size; ++i)
      plan.pending_in_shard[i] = edits.pending.data[i] - origin;
    edits.pending.data = plan.pending_in_shard;
  }

  TD_SHARED void planOffer(int32_t row, bool races_over_min_p, RowPlan& plan) const {
    OfferMessage& message = post.offers.sent[row];
    Wants& wants = plan.wants;
    wants.rank = false;
    wants.top_ids = nullptr;
    wants.top_logprobs = nullptr;
    wants.top_ranks = message.rawBest(post.limits);
    wants.list = message.candidates();
    wants.kept = wants.kept && plan.sampling.top_k == 0;
    if (!races_over_min_p) return;
    float top = -kInfinity;
    TD_FOR (int32_t rank = 0; rank < post.ranks; ++rank)
      top = larger(top, floatFromBits(post.from(post.tops, rank, row).bits));
    plan.sampling.top_elsewhere = top;
    // A shard with no token to keep has no race; what it offers instead is dropped.
    if (floorAt(floatFromBits(post.tops.sent[row].bits)) < minPFloor(top, plan.sampling))
      plan.sampling.temperature = 0;
  }

  template <class Workers>
  TD_SHARED void offer(OfferMessage& message, const Draw& draw, Floats logits) const {
    const bool alone = draw.status == Status::kRunning && draw.listed == 0;
    const int32_t listed = alone ? 1 : draw.listed;
    // Each worker reads back the candidates that it wrote itself.
    TD_FOR (int32_t i = Workers::index(); i < listed; i += Workers::count()) {
      if (alone) message.candidates()[0] = rankOf(draw.value, draw.token);
      message.rawValues(post.limits)[i] = logits[tokenOf(message.candidates()[i])];
    }
    if (Workers::index() != 0) return;
    message = {message.stamp, draw.status,    origin,   draw.top,
               listed,        draw.top_count, draw.raw, {draw.kept_size, draw.drawn_from.mass}};
  }
};

/// `job` describes the call as it would be with whole rows, but has no logits to read.
template <class Job>
struct ShardJob {
  static constexpr bool kEdits = true;

  LogitRows logits;
  Job job;
  ShardRound round = {};

  TD_SHARED static void prepare(int32_t row, RowPlan& plan) { StepJob::prepare(row, plan); }
  static constexpr bool preparedFully() { return false; }

  template <class Workers>
  TD_SHARED void open(int32_t row, RowPlan& plan) const {
    job.template open<Workers>(round.first_row + row, plan);
    if (round.kind != ShardRound::kNone && Workers::index() == 0) round.adapt(row, plan);
  }

  template <class Workers>
  TD_SHARED void close(int32_t row, const RowPlan& plan, const Draw& draw) const {
    job.template close<Workers>(row, plan, draw);
  }

  template <class Workers>
  TD_SHARED void handOver(int32_t row, const RowPlan& plan, const Draw& draw, void* scratch) const {
    if (round.kind == ShardRound::kNone)
      return job.template handOver<Workers>(row, plan, draw, scratch);
    round.report<Workers>(row, draw, logits.row(row));
  }
};

void launch(const ShardJob<StepJob>& job, Stream stream);
void launch(const ShardJob<SpeculationJob>& job, Stream stream);

}  // namespace tokendraw::kernels
