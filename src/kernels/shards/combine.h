// From all ranks' messages to a row's draw. Every rank does the same, and so commits the same.
#pragma once

#include "kernels/draw/short_list.h"
#include "kernels/shards/shard_job.h"

namespace tokendraw::kernels {

/// Decides a row from the shards' offers.
class Offers {
 public:
  struct Scratch {
    Rank list[kMaxListedTopK];
    float raw_values[kMaxListedTopK];
    Mass weights[kMaxListedTopK];
    float scores[kMaxListedTopK];
    /// As many lists as fit, since searching them is all dependent loads.
    Rank lists[2048];
  };

  TD_SHARED Offers(const ShardPost& post, int32_t row, const RowPlan& plan, Scratch& scratch)
      : post_(post), row_(row), plan_(plan), scratch_(scratch) {}

  /// All workers get the answer. Its rank is 0 if it is not among the best that the plan lists, and
  /// `counted` is then what to count down to.
  template <class Workers>
  TD_SHARED Draw decide(Rank& counted) const {
    Draw draw;
    bool invalid = false;
    for (int32_t rank = 0; rank < post_.ranks; ++rank) {
      invalid |= of(rank).status == Status::kInvalidLogits;
      draw.top = larger(draw.top, of(rank).top);
    }
    if (invalid) return {Status::kInvalidLogits};
    if (draw.top == -kInfinity) return {Status::kNoCandidate};

    const Sampling& sampling = plan_.sampling;
    const Scale scale{draw.top, sampling.factor};
    const Rank floor = sampling.greedy() ? kUnmasked : minPFloor(draw.top, sampling);
    const bool lists = sampling.greedy() || sampling.top_k > 0;
    const int32_t most = sampling.greedy() ? 1 : lists ? sampling.top_k : post_.ranks;
    const int32_t listed = merge<Workers>(
        most, [&](OfferMessage& offer) { return List{offer.candidates(), offer.listed}; },
        [&](int32_t place, Rank rank, OfferMessage& offer, int32_t i) {
          scratch_.list[place] = rank;
          scratch_.raw_values[place] = offer.rawValues(post_.limits)[i];
        });
    for (int32_t i = Workers::index(); i < listed; i += Workers::count()) {
      const Rank rank = scratch_.list[i];
      scratch_.weights[i] = scale.weight(valueOf(rank));
      scratch_.scores[i] = listedScore(rank, scale, plan_.clocks);
    }
    Workers::sync();
    Tally kept =
        trimList(scratch_.list, listed, floor, lists && !sampling.greedy() ? sampling.top_p : 1,
                 [&](int32_t i) { return scratch_.weights[i]; });
    const int32_t winner = raceList(scratch_.list, kept.count, plan_.clocks, sampling.temperature,
                                    [&](int32_t i) { return scratch_.scores[i]; });
    draw.token = tokenOf(scratch_.list[winner]);
    if (plan_.wants.kept) {
      if (!lists) kept = keptWithoutTopK(scale, floor);
      draw.kept_size = kept.count;
      draw.sampled_logprob = Normalizer(scale, kept.mass).logprob(valueOf(scratch_.list[winner]));
    }
    if (plan_.wants.raw()) reportRaw<Workers>(scratch_.raw_values[winner], draw, counted);
    return draw;
  }

 private:
  struct List {
    const Rank* ranks;
    int32_t size;
  };

  TD_SHARED OfferMessage& of(int32_t rank) const { return post_.from(post_.offers, rank, row_); }

  /// Calls `put(place, rank, offer, index)` for the best `most` of the shards' sorted lists, and
  /// returns their number.
  template <class Workers, class ListOf, class Put>
  TD_SHARED int32_t merge(int32_t most, ListOf list_of, Put put) const {
    int32_t total = 0;
    int32_t longest = 1;
    for (int32_t rank = 0; rank < post_.ranks; ++rank) {
      total += list_of(of(rank)).size;
      longest = larger(longest, list_of(of(rank)).size);
    }
    // Moving a list's ids to the whole vocabulary's keeps its order.
    const auto read = [&](int32_t at) {
      const List list = list_of(of(at / longest));
      return at % longest < list.size ? list.ranks[at % longest] - of(at / longest).origin
                                      : kNoToken;
    };
    const int32_t entries = post_.ranks * longest;
    const int32_t cached = smaller<int32_t>(entries, sizeof scratch_.lists / sizeof(Rank));
    const auto entry = [&](int32_t at) { return at < cached ? scratch_.lists[at] : read(at); };
    for (int32_t at = Workers::index(); at < cached; at += Workers::count())
      scratch_.lists[at] = read(at);
    Workers::sync();
    for (int32_t at = Workers::index(); at < entries; at += Workers::count()) {
      const Rank own = entry(at);
      int32_t place = own == kNoToken ? most : 0;
      for (int32_t first = 0; first < entries && place < most; first += longest) {
        int32_t before = 0;
        for (int32_t step = 1 << highestBit(longest); step > 0; step /= 2) {
          if (before + step <= longest && entry(first + before + step - 1) > own) before += step;
        }
        place += before;
      }
      if (place < most) put(place, own, of(at / longest), at % longest);
    }
    Workers::sync();
    return smaller(total, most);
  }

  /// A shard's mass is relative to its own best value.
  TD_SHARED static Mass rescaled(Mass mass, float own_top, Scale scale) {
    constexpr double kUnit = 1.0 / (Mass{1} << kMassBits);
    return static_cast<Mass>(static_cast<double>(mass) * kUnit * scale.unroundedWeight(own_top));
  }

  TD_SHARED Tally keptWithoutTopK(Scale scale, Rank floor) const {
    Tally kept{};
    for (int32_t rank = 0; rank < post_.ranks; ++rank) {
      const OfferMessage& offer = of(rank);
      if (offer.listed == 0 || floorAt(offer.top) < floor) continue;
      kept.count += offer.kept.count;
      kept.mass += rescaled(offer.kept.mass, offer.top, scale);
    }
    return kept;
  }

  template <class Workers>
  TD_SHARED void reportRaw(float value, Draw& draw, Rank& counted) const {
    Scale scale{-kInfinity, Scale::factorFor(1)};
    for (int32_t rank = 0; rank < post_.ranks; ++rank) {
      if (of(rank).raw.mass > 0) scale.top = larger(scale.top, of(rank).raw.scale.top);
    }
    Mass mass = 0;
    for (int32_t rank = 0; rank < post_.ranks; ++rank) {
      if (of(rank).raw.mass > 0) mass += rescaled(of(rank).raw.mass, of(rank).raw.scale.top, scale);
    }
    const Normalizer whole(scale, mass);
    draw.logprob = whole.logprob(value);
    const Wants& wants = plan_.wants;
    const Rank drawn = rankOf(value, draw.token);
    int32_t found = 0;
    draw.top_count = merge<Workers>(
        wants.top_count,
        [&](OfferMessage& offer) { return List{offer.rawBest(post_.limits), offer.top_count}; },
        [&](int32_t place, Rank rank, OfferMessage& /*offer*/, int32_t /*i*/) {
          wants.writeTop(place, rank, whole);
          if (rank == drawn) found = place + 1;
        });
    if (!wants.rank) return;
    draw.rank = Workers::sum(found);
    if (draw.rank == 0) counted = drawn;
  }

  const ShardPost& post_;
  int32_t row_;
  const RowPlan& plan_;
  Scratch& scratch_;
};

/// Closes each row of `job` as if it had been drawn here.
template <class Job>
struct CombineTask {
  Job job;
  ShardPost post;
  /// If not, it only finds what the shards must count.
  bool closes = true;

  template <class Workers>
  TD_SHARED void run(int32_t row) const {
    alignas(RowPlan) TD_COMMON std::byte room[sizeof(RowPlan)];
    TD_COMMON Offers::Scratch scratch;
    auto& plan = *reinterpret_cast<RowPlan*>(room);
    if (Workers::index() == 0) Job::prepare(row, plan);
    job.template open<Workers>(row, plan);
    Workers::sync();
    const bool dealt = post.draws.received.start != nullptr;
    const bool fresh = !Workers::any(dealt ? post.draws.received[row].stamp != stampOf(plan)
                                           : stale<Workers>(row, stampOf(plan)));
    Draw draw{plan.status};
    Rank counted = kNoToken;
    if (plan.status == Status::kRunning && !fresh) {
      draw.status = Status::kBadInput;
    } else if (plan.status == Status::kRunning) {
      draw = dealt ? adopt<Workers>(post.draws.received[row], plan.wants)
                   : Offers(post, row, plan, scratch).decide<Workers>(counted);
    }
    if (!closes) {
      if (Workers::index() == 0) post.counted[row] = counted;
      return;
    }
    for (int32_t rank = 0; counted != kNoToken && rank < post.ranks; ++rank)
      draw.rank += static_cast<int32_t>(post.from(post.counts, rank, row).bits);
    // Should the next collective deliver nothing, these must not pass for its messages.
    if (dealt && Workers::index() == 0) post.draws.received[row].stamp = 0;
    if (!dealt) forStamps<Workers>(row, [](uint32_t& stamp) { stamp = 0; });
    job.template close<Workers>(row, plan, draw);
  }

 private:
  template <class Workers, class Visit>
  TD_SHARED void forStamps(int32_t row, Visit visit) const {
    for (int32_t rank = Workers::index(); rank < post.ranks; rank += Workers::count()) {
      visit(post.from(post.offers, rank, row).stamp);
      if (post.tops.received.start != nullptr) visit(post.from(post.tops, rank, row).stamp);
      if (closes && post.counts.received.start != nullptr)
        visit(post.from(post.counts, rank, row).stamp);
    }
  }

  template <class Workers>
  TD_SHARED bool stale(int32_t row, uint32_t expected) const {
    bool any = false;
    forStamps<Workers>(row, [&](const uint32_t& stamp) { any |= stamp != expected; });
    return any;
  }

  template <class Workers>
  TD_SHARED Draw adopt(DrawMessage& message, const Wants& wants) const {
    const int32_t count = smaller(message.draw.top_count, wants.top_count);
    for (int32_t i = Workers::index(); i < count; i += Workers::count()) {
      if (wants.top_ids != nullptr) wants.top_ids[i] = message.topIds()[i];
      if (wants.top_logprobs != nullptr)
        wants.top_logprobs[i] = message.topLogprobs(post.limits.top_count)[i];
    }
    return message.draw;
  }
};

void launch(const CombineTask<StepJob>& task, int32_t count, Stream stream);
void launch(const CombineTask<SpeculationJob>& task, int32_t count, Stream stream);

}  // namespace tokendraw::kernels
