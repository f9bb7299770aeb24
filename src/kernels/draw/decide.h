// From a summarised row to its token. `Row` supplies a back end's loops:
//
//   peak(view)                      the rank of the highest tile maximum, with its tile's first id
//   best(peak)                      the best token of that tile
//   totalMass(view, scale)          from the summaries, which may be estimates (see `Needs`)
//   exactTotalMass(scale)
//   unmaskedCount()
//   looksFlat(scale)                whether many tiles are near the top; it only picks a method
//   countFrom(view, floor)          the tokens of a floor: their number,
//   tally(floor, scale)             their number and mass,
//   race(peak, floor, scale, mass)  their winner, given a rough idea of their mass, or 0,
//   estimateMass(floor, scale, goal, doubt)   and their mass, or a bound on it that is further
//                                   than `doubt` from `goal`
//   cutByCount(top, k)              the floor of the best k
//   cutByMass(floor, scale, goal)   the shortest prefix of a floor that reaches `goal`, or all
//   list(view, top, k)              sorts the best k, or all there are, into `listed(i)`
//   listStart()                     where that list lies
//   trimList(n, floor, scale, p)    how much of the list top-p and a floor keep
//   raceList(n, scale)              the winner of the list's first n
//   writerIndex(), writerCount()    how the workers share the writing of a list
//   raceResidual(peak, p, residual) the winner under it, or `kNoToken` if it is empty
//   pivot(pivot)                    sets it, and mends the maxima
//   plan(), value(token), rawValue(token), vocabSize()
//
// A row with `kQuick` has loops for the common cases alone. It makes no cuts, a race may give
// `kNoToken` and a list 0, and `choose` then gives `kNoToken` for a `kSecondTry` by a full row.
// Where top-k exceeds its `kLongestRacedList`, a row chooses by cuts.
#pragma once

#include "kernels/draw/plan.h"
#include "kernels/draw/weights.h"

namespace tokendraw::kernels {

/// Estimates of a mass and of the total together are off by less than the mass shifted by this.
inline constexpr int kEstimateBits = 15;

template <class Row>
inline constexpr bool kRacesLists = Row::kLongestRacedList > 0;

struct Choice {
  Rank winner = kNoToken;
  /// The kept set, if the plan wants it. Its tally is empty unless it came at no cost.
  Cut kept = {kUnmasked, {}};
};

/// How many of the best tiles are likely to hold the best `count` tokens, or 0 if it takes all.
/// It is a guess for a search to start from, made for tokens scattered at random.
TD_SHARED int32_t tilesForBest(int32_t count, int32_t tiles) {
  const float per_tile = 1.3F * static_cast<float>(count + 8) / static_cast<float>(tiles);
  if (per_tile > 8) return 0;
  const auto guess = static_cast<int32_t>(static_cast<float>(tiles) * (1 - expf(-per_tile))) + 1;
  return smaller(guess, count);
}

TD_SHARED Rank minPFloor(float top, const Sampling& sampling) {
  if (!sampling.hasMinP()) return kUnmasked;
  const double least =
      larger(top, sampling.top_elsewhere) + sampling.temperature * sampling.log_min_p;
  if (least <= -kLargestFloat) return kUnmasked;
  const auto nearest = static_cast<float>(least);
  return floorAt(nearest) + (nearest < least ? Rank{1} << 32 : 0);
}

/// A floor under which all tokens together weigh too little for the nucleus to end there.
TD_SHARED Rank nucleusSearchFloor(Scale scale, Mass total, Mass goal, int32_t vocab_size) {
  if (goal + (total >> 14) >= total) return kUnmasked;
  const float negligible =
      roughLog2(static_cast<float>(total - goal)) - roughLog2(static_cast<float>(2 * vocab_size));
  return floorAt(scale.valueAt(negligible - kMassBits));
}

template <class Row>
TD_SHARED Choice chooseFromList(Row& row, const Sampling& sampling, Needs needs, Scale scale,
                                Rank floor) {
  const int32_t listed = row.list(View::kProcessed, scale.top, sampling.top_k);
  if (listed == 0) return {};
  if constexpr (kRacesLists<Row>) {
    if (!Row::kEdits || !needs.any(Needs::kListAlone)) {
      const Tally kept = row.trimList(listed, floor, scale, sampling.top_p);
      const Rank last = row.listed(kept.count - 1);
      return {row.raceList(kept.count, scale), {last, kept}};
    }
  }
  return {row.listed(0), {floor, {listed, 0}}};
}

/// The log2 weight from which a tile counts towards `looksFlat`.
inline constexpr float kNearTop = -6;

/// Under this top-p, a quick row leaves a flat one to the second try.
inline constexpr float kSmallNucleus = 0.75F;

/// A cut that is not looked for: the tokens before a kept one measure less than `goal`.
struct OpenCut {
  Mass goal = 0;  ///< 0 if there is none.
  Scale measure = {};

  /// With a factor of 0 every token weighs as much as the best.
  TD_SHARED static OpenCut byCount(float top, int32_t count) {
    return {static_cast<Mass>(count) << kMassBits, {top, 0}};
  }
  TD_SHARED bool counts() const { return measure.factor == 0; }
  TD_SHARED Mass doubt() const { return counts() ? 0 : (goal >> kEstimateBits) + kMaxVocabSize; }
};

/// A token needs no kept set: a winner over more tokens that lies inside the cut is the winner
/// there too, and one outside rules out all tokens from itself on. `mass` is a hint for the race.
template <class Row>
TD_SHARED Rank raceWithin(Row& row, const Sampling& sampling, Rank peak, Scale scale, Rank floor,
                          OpenCut cut, Mass mass) {
  // A row flat enough to miss its top k this often would miss it many times.
  constexpr int32_t kMostMisses = 2;
  for (int32_t misses = 0;; ++misses) {
    const Rank winner = row.race(peak, floor, scale, mass);
    if (cut.goal == 0 || winner == kNoToken) return winner;
    Mass before = row.estimateMass(winner + 1, cut.measure, cut.goal, cut.doubt());
    if (before == 0 || before + cut.doubt() < cut.goal) return winner;
    floor = winner + 1;
    if (cut.counts() && misses < kMostMisses) continue;
    if (cut.counts() || before < cut.goal + cut.doubt()) {
      if constexpr (Row::kQuick) {
        return kNoToken;
      } else if (cut.counts()) {
        floor = larger(floor, row.cutByCount(scale.top, sampling.top_k));
        cut = {};
        continue;
      } else {
        if (sampling.top_k == 0) cut.goal = nucleusGoal(sampling.top_p, row.exactTotalMass(scale));
        before = row.tally(floor, scale).mass;
        if (before < cut.goal) return winner;
      }
    }
    mass = before;
  }
}

/// A full row gives `kNoToken` if a list would serve better.
template <class Row>
TD_SHARED Choice chooseFromRow(Row& row, const Sampling& sampling, Needs needs, Rank peak,
                               Scale scale, Rank floor) {
  const bool wants_set = needs.any(Needs::kKept);
  OpenCut cut;
  Mass total = 0;
  if (sampling.top_k == 0) {
    if (sampling.top_p < 1) total = row.totalMass(View::kProcessed, scale);
  } else if (sampling.top_p >= 1 && !wants_set && !Row::kSecondTry && !row.looksFlat(scale)) {
    cut = OpenCut::byCount(scale.top, sampling.top_k);
  } else if (Row::kQuick || (kRacesLists<Row> && sampling.top_k <= Row::kLongestRacedList)) {
    return {};
  } else if constexpr (!Row::kQuick) {
    const Rank top_k_floor = row.cutByCount(scale.top, sampling.top_k);
    floor = larger(floor, top_k_floor);
    if (sampling.top_p < 1) total = row.tally(top_k_floor, scale).mass;
  }

  Cut kept{floor, {}};
  if (total > 0) {
    cut = {nucleusGoal(sampling.top_p, total), scale};
    kept.floor = larger(floor, nucleusSearchFloor(scale, total, cut.goal, row.vocabSize()));
    if constexpr (Row::kQuick) {
      // In a flat row, a small nucleus takes many races.
      if (wants_set || (sampling.top_p < kSmallNucleus && row.looksFlat(scale))) return {};
    } else if (wants_set) {
      kept = row.cutByMass(kept.floor, scale, cut.goal);
      total = kept.tally.mass;
      cut = {};
    }
  }
  if (needs.any(Needs::kGiven)) return {peak, kept};
  return {raceWithin(row, sampling, peak, scale, kept.floor, cut, total), kept};
}

/// For a row whose `peak` is finite.
template <class Row>
TD_SHARED Choice choose(Row& row, const Sampling& sampling, Needs needs, Rank peak) {
  if (needs.any(Needs::kGreedy)) {
    const Rank best = row.best(peak);
    return {best, {best, {1, Mass{1} << kMassBits}}};
  }
  const Scale scale{valueOf(peak), sampling.factor};
  const Rank floor = minPFloor(scale.top, sampling);
  Choice choice;
  if (!needs.any(Needs::kList) || !(kRacesLists<Row> || needs.any(Needs::kListAlone))) {
    choice = chooseFromRow(row, sampling, needs, peak, scale, floor);
    if (Row::kQuick || !kRacesLists<Row> || choice.winner != kNoToken) return choice;
  }
  if constexpr (kRacesLists<Row> || Row::kEdits)
    choice = chooseFromList(row, sampling, needs, scale, floor);
  return choice;
}

/// The draft if rejection sampling accepts it, and else its correction.
template <class Row>
TD_SHARED Rank judge(Row& row, Rank peak, Rank drafted, Draw& draw) {
  const Distribution& target = draw.drawn_from;
  const Residual residual(target, row.plan().proposal);
  draw.accepted =
      residual.accepts(valueOf(drafted), tokenOf(drafted), row.plan().clocks.acceptance());
  if (draw.accepted) return drafted;
  const Rank corrected = row.raceResidual(peak, target, residual);
  if (corrected != kNoToken) return rankOf(row.value(tokenOf(corrected)), tokenOf(corrected));
  // Only a draft that was not drawn from its logits can fail where they agree with the target's.
  return row.race(peak, target.floor, target.scale, target.mass);
}

template <class Row>
TD_SHARED void reportProcessed(Row& row, Needs needs, Rank peak, Choice choice, Draw& draw) {
  const RowPlan& plan = row.plan();
  const float temperature = plan.sampling.temperature;
  const Scale scale{valueOf(peak), plan.sampling.factor};
  if (plan.wants.kept) {
    Tally kept = choice.kept.tally;
    if (needs.any(Needs::kUnmaskedCount)) {
      kept = {row.unmaskedCount(), row.totalMass(View::kProcessed, scale)};
    } else if (kept.count == 0) {
      kept = row.tally(choice.kept.floor, scale);
    }
    draw.drawn_from = {scale, choice.kept.floor, kept.mass};
    if (plan.proposal.logits.data != nullptr) choice.winner = judge(row, peak, choice.winner, draw);
    draw.kept_size = kept.count;
    draw.sampled_logprob = choice.winner < choice.kept.floor
                               ? -kInfinity
                               : Normalizer(scale, kept.mass).logprob(valueOf(choice.winner));
  }
  draw.token = tokenOf(choice.winner);
  draw.value = valueOf(choice.winner);
  draw.top = scale.top;
  if (plan.wants.tempered) {
    draw.tempered_logprob =
        temperature == 0
            ? 0
            : Normalizer(scale, row.totalMass(View::kProcessed, scale)).logprob(draw.value);
  }
}

template <class Row>
TD_SHARED void reportRaw(Row& row, Draw& draw) {
  const Wants& wants = row.plan().wants;
  const float value = row.rawValue(draw.token);
  const Scale scale{valueOf(row.peak(View::kRaw)), Scale::factorFor(1)};
  if (scale.top == -kInfinity) return;
  if (wants.top_count > 0) draw.top_count = row.list(View::kRaw, scale.top, wants.top_count);
  draw.raw = {scale, kUnmasked, row.totalMass(View::kRaw, scale)};
  const Normalizer whole(scale, draw.raw.mass);
  draw.logprob = whole.logprob(value);
  TD_FOR (int32_t i = row.writerIndex(); i < draw.top_count; i += row.writerCount())
    wants.writeTop(i, row.listed(i), whole);
  if (!wants.rank) return;
  // The token is usually among the first few, and then the list has its place.
  const Rank rank = wants.counted != kNoToken ? wants.counted : rankOf(value, draw.token);
  TD_FOR (int32_t i = smaller(draw.top_count, 8); i > 0; --i) {
    if (row.listed(i - 1) == rank) draw.rank = i;
  }
  if (draw.rank == 0) draw.rank = row.countFrom(View::kRaw, rank);
}

template <class Row>
TD_SHARED void reportList(Row& row, int32_t count, Draw& draw) {
  draw.listed = count;
  draw.list = row.listStart();
  Rank* copy = row.plan().wants.list;
  TD_FOR (int32_t i = row.writerIndex(); copy != nullptr && i < count; i += row.writerCount())
    copy[i] = row.listed(i);
}

/// Whether a row whose best value is `top` can be drawn from.
TD_SHARED Status statusOfRow(float top) {
  if (!(top < kInfinity)) return Status::kInvalidLogits;
  return top == -kInfinity ? Status::kNoCandidate : Status::kRunning;
}

/// Returns the row's peak once its edits have their pivot.
template <class Row>
TD_SHARED Rank findPivot(Row& row) {
  const Rank raw_peak = row.peak(View::kRaw);
  if (statusOfRow(valueOf(raw_peak)) != Status::kRunning) return raw_peak;
  const Scale scale{valueOf(raw_peak), Scale::factorFor(1)};
  row.pivot(
      {true, true, scale.top, Normalizer(scale, row.totalMass(View::kRaw, scale)).logTotal()});
  return row.peak(View::kProcessed);
}

/// The draw of a row that was read. `choose_at(peak)` gives its choice.
template <class Row, class Choose>
TD_SHARED Draw report(Row& row, Needs needs, Rank peak, Choose choose_at) {
  if (Row::kEdits && needs.any(Needs::kPivot)) peak = findPivot(row);
  const bool lists = Row::kEdits && needs.any(Needs::kListAlone);
  Draw draw{statusOfRow(valueOf(peak))};
  if (draw.status == Status::kRunning) {
    Choice choice = choose_at(peak);
    const int32_t given = row.plan().given_token;
    if (given >= 0) choice.winner = rankOf(row.value(given), given);
    if (lists && needs.any(Needs::kList)) reportList(row, choice.kept.tally.count, draw);
    reportProcessed(row, needs, peak, choice, draw);
  } else if (!lists || draw.status != Status::kNoCandidate) {
    return draw;
  }
  if (needs.any(Needs::kRaw)) reportRaw(row, draw);
  return draw;
}

}  // namespace tokendraw::kernels
