// From a summarised row to its token. `Row` supplies a back end's loops:
//
//   peak(view)                      the rank of the highest tile maximum, with its tile's first id
//   best(peak)                      the best token of that tile
//   totalMass(view, scale)          from the summaries
//   unmaskedCount()
//   countFrom(view, floor)          the tokens of a floor: their number,
//   tally(floor, scale)             their number and mass,
//   estimateMass(floor, scale)      their mass, within kEstimateBits,
//   race(floor, scale)              and their winner
//   cutByCount(top, k)              the floor of the best k
//   cutByMass(floor, scale, goal)   the floor of the shortest prefix that reaches `goal`, or
//   `floor` list(view, top, k)              sorts the best k, or all there are, into `listed(i)`
//   trimList(n, floor, scale, p)    how much of the list top-p and a floor keep
//   raceList(n, scale)              the winner of the list's first n
//   writerIndex(), writerCount()    how the workers share the writing of a list
//   rawValue(token), vocabSize()
#pragma once

#include "kernels/draw/plan.h"
#include "kernels/draw/weights.h"

namespace tokendraw::kernels {

/// `estimateMass` may be off by the true mass shifted right by this.
inline constexpr int kEstimateBits = 15;

struct Choice {
  Rank winner = kNoToken;
  Rank floor = kUnmasked;  ///< Of the kept set. This and `kept` hold only if the plan wants them.
  Tally kept = {};
};

TD_SHARED Rank minPFloor(float top, const Sampling& sampling) {
  if (sampling.min_p == 0) return kUnmasked;
  const double least = top + sampling.temperature * naturalLog(sampling.min_p);
  if (least <= -kLargestFloat) return kUnmasked;
  const auto nearest = static_cast<float>(least);
  return floorAt(nearest) + (nearest < least ? Rank{1} << 32 : 0);
}

/// A floor under which all tokens together weigh too little for the nucleus to end there.
TD_SHARED Rank nucleusSearchFloor(Scale scale, Mass total, Mass goal, int32_t vocab_size) {
  if (goal + (total >> 14) >= total) return kUnmasked;
  const float negligible = static_cast<float>(total - goal) / static_cast<float>(2 * vocab_size);
  return floorAt(scale.valueAt(roughLog2(negligible) - kMassBits));
}

/// Finds the nucleus's winner without finding the nucleus: a winner over more tokens that lies
/// inside it is its winner too, and one outside rules out all tokens from itself on. Gives up,
/// with `kNoToken`, on a call too close for an estimate.
template <class Row>
TD_SHARED Rank raceNucleus(Row& row, Rank& floor, Scale scale, Mass goal) {
  const Mass doubt = goal >> kEstimateBits;
  while (true) {
    const Rank winner = row.race(floor, scale);
    const Mass before = row.estimateMass(winner + 1, scale);
    if (before + doubt + kMaxVocabSize < goal || before == 0) return winner;
    if (before < goal + doubt + kMaxVocabSize) return kNoToken;
    floor = winner + 1;
  }
}

template <class Row>
TD_SHARED Choice chooseFromList(Row& row, const RowPlan& plan, Scale scale, Rank floor) {
  const int32_t listed = row.list(View::kProcessed, scale.top, plan.sampling.top_k);
  Choice choice;
  choice.kept = row.trimList(listed, floor, scale, plan.sampling.top_p);
  choice.floor = row.listed(choice.kept.count - 1);
  if (plan.given_token < 0) choice.winner = row.raceList(choice.kept.count, scale);
  return choice;
}

template <class Row>
TD_SHARED Choice chooseFromRow(Row& row, const RowPlan& plan, Scale scale, Rank floor) {
  const Sampling& sampling = plan.sampling;
  const Rank top_k_floor = sampling.top_k > 0 ? row.cutByCount(scale.top, sampling.top_k) : 0;
  floor = larger(floor, top_k_floor);
  if (sampling.top_p < 1) {
    const Mass total = sampling.top_k > 0 ? row.tally(top_k_floor, scale).mass
                                          : row.totalMass(View::kProcessed, scale);
    const Mass goal = nucleusGoal(sampling.top_p, total);
    floor = larger(floor, nucleusSearchFloor(scale, total, goal, row.vocabSize()));
    if (!plan.wants.kept) {
      const Rank winner = raceNucleus(row, floor, scale, goal);
      if (winner != kNoToken) return {winner};
    }
    floor = row.cutByMass(floor, scale, goal);
  }
  Choice choice{.floor = floor};
  if (plan.given_token < 0) choice.winner = row.race(floor, scale);
  if (plan.needsUnmaskedCount()) {
    choice.kept = {row.unmaskedCount(), row.totalMass(View::kProcessed, scale)};
  } else if (plan.wants.kept) {
    choice.kept = row.tally(floor, scale);
  }
  return choice;
}

template <class Row>
TD_SHARED Choice choose(Row& row, const RowPlan& plan, Rank peak) {
  const Sampling& sampling = plan.sampling;
  if (plan.given_token >= 0 && !plan.wants.kept) return {};
  if (sampling.greedy()) {
    const Rank best = row.best(peak);
    return {best, best, {1, Mass{1} << kMassBits}};
  }
  const Scale scale{valueOf(peak), Scale::factorFor(sampling.temperature)};
  const Rank floor = minPFloor(scale.top, sampling);
  const bool listable = sampling.top_k > 0 && sampling.top_k <= kMaxListed;
  return listable ? chooseFromList(row, plan, scale, floor)
                  : chooseFromRow(row, plan, scale, floor);
}

template <class Row>
TD_SHARED void reportProcessed(Row& row, const RowPlan& plan, float top, const Choice& choice,
                               Draw& draw) {
  const float temperature = plan.sampling.temperature;
  const float value = valueOf(choice.winner);
  if (plan.wants.kept) {
    const Normalizer kept(top, temperature > 0 ? temperature : 1, choice.kept.mass);
    draw.kept_size = choice.kept.count;
    draw.sampled_logprob = choice.winner >= choice.floor ? kept.logprob(value) : -kInfinity;
  }
  if (plan.wants.tempered) {
    draw.tempered_logprob = 0;
    if (temperature > 0) {
      const Mass total = row.totalMass(View::kProcessed, {top, Scale::factorFor(temperature)});
      draw.tempered_logprob = Normalizer(top, temperature, total).logprob(value);
    }
  }
}

template <class Row>
TD_SHARED void reportRaw(Row& row, const Wants& wants, Draw& draw) {
  const float value = row.rawValue(draw.token);
  const float top = valueOf(row.peak(View::kRaw));
  const Normalizer whole(top, 1, row.totalMass(View::kRaw, {top, Scale::factorFor(1)}));
  draw.logprob = whole.logprob(value);
  if (wants.rank) draw.rank = row.countFrom(View::kRaw, rankOf(value, draw.token));
  if (wants.top_count == 0) return;
  draw.top_count = row.list(View::kRaw, top, wants.top_count);
  for (int32_t i = row.writerIndex(); i < draw.top_count; i += row.writerCount()) {
    const Rank listed = row.listed(i);
    if (wants.top_ids != nullptr) wants.top_ids[i] = tokenOf(listed);
    if (wants.top_logprobs != nullptr) wants.top_logprobs[i] = whole.logprob(valueOf(listed));
  }
}

template <class Row>
TD_SHARED Draw decide(Row& row, const RowPlan& plan) {
  const Rank peak = row.peak(View::kProcessed);
  const float top = valueOf(peak);
  if (!(top < kInfinity)) return {Status::kInvalidLogits};
  if (top == -kInfinity) return {Status::kNoCandidate};

  Choice choice = choose(row, plan, peak);
  if (plan.given_token >= 0) {
    choice.winner = rankOf(row.rawValue(plan.given_token), plan.given_token);
  }
  Draw draw{.token = tokenOf(choice.winner)};
  reportProcessed(row, plan, top, choice, draw);
  if (plan.wants.raw()) reportRaw(row, plan.wants, draw);
  return draw;
}

}  // namespace tokendraw::kernels
