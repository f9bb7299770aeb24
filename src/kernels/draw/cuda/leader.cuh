// The winner of a field, over a block's threads.
//
// A field's `forOwn(enter)` calls `enter(value, token, rough_score)` for this thread's share of the
// tokens. Its `leave()` is called between two barriers, once all have done so.
#pragma once

#include "kernels/draw/cuda/workspace.cuh"

namespace tokendraw::kernels::cuda {

struct Leader {
  Rank rank;  ///< `kNoToken` if another's score is too close to tell.
  float score;
};

/// A field's leader by rough scores.
template <class Field>
TD_SHARED Leader raceRoughly(const Field& field) {
  float best = -kLargestFloat;
  float second = -kLargestFloat;
  float best_value = 0;
  int best_token = 0;
  const auto enter = [&](float value, int token, float score) {
    second = fmaxf(second, fminf(best, score));
    best_value = score > best ? value : best_value;
    best_token = score > best ? token : best_token;
    best = fmaxf(best, score);
  };
  field.forOwn(enter);

  // A score in fixed point above the thread's index makes one word, so one reduction finds both.
  constexpr float kSteps = 0x1p15F;
  constexpr float kOffset = 16;
  constexpr auto kMargin = static_cast<uint32_t>(kScoreMargin * kSteps) + 1;
  const auto steps = [](float score) {
    return nearestUint32(fmaf(score, kSteps, kOffset * kSteps));
  };
  const uint32_t own = steps(best) * kMostThreads + threadIndex();
  __shared__ uint32_t by_warp[kMostWarps];
  __shared__ Rank rank;
  const uint32_t leader = WarpMax{}(shareAmongWarps(WarpMax{}(own), by_warp));
  const uint32_t leader_steps = leader / kMostThreads;
  if (own == leader) rank = rankOf(best_value, best_token);
  field.leave();
  // A team's blocks list groups in different orders, so no index may decide this.
  const bool close =
      BlockWorkers::any(steps(own == leader ? second : best) + kMargin >= leader_steps);
  Stopwatch::lap(Stage::kRace);
  return {close ? kNoToken : rank, static_cast<float>(leader_steps) / kSteps - kOffset};
}

/// The best of the blocks' leaders. Its rank has the token but not the value.
TD_SHARED Leader leaderOfTeam(Leader own) {
  struct Best {
    TD_SHARED uint64_t operator()(uint64_t entry) const {
      const uint64_t best = WarpMax{}(entry);
      const bool near = entry != 0 && valueOf(entry) >= valueOf(best) - 2 * kScoreMargin;
      return __popc(__ballot_sync(kAllLanes, near)) == 1 ? best : best >> 32 << 32;
    }
  };
  const uint64_t best =
      acrossTeam<Best>(uint64_t{keyOf(own.score)} << 32 | static_cast<uint32_t>(own.rank));
  return {static_cast<uint32_t>(best), valueOf(best)};
}

/// The best of the threads' contenders, or `kNoToken`.
TD_SHARED Rank championOf(Contender own, const Clocks& clocks, float temperature) {
  const float top_score = valueOfKey(blockMax(keyOf(own.score)));
  Rank champion = kNoToken;
  for (bool standing = own.rank != kNoToken && own.score >= top_score - kScoreMargin;;) {
    standing = standing && own.rank != champion &&
               (champion == kNoToken || winsExactly(own.rank, champion, clocks, temperature));
    const Rank challenger = blockMax(standing ? own.rank : kNoToken);
    if (challenger == kNoToken) return champion;
    champion = challenger;
  }
}

/// A field's winner, or `kNoToken` if no token has a chance.
template <class Field>
TD_SHARED Rank raceExactly(const Field& field, const Clocks& clocks, float temperature) {
  Contender own;
  const auto enter = [&](float value, int token, float score) {
    if (score > -kInfinity) own.meet({rankOf(value, token), score}, clocks, temperature);
  };
  field.forOwn(enter);
  __syncthreads();
  field.leave();
  return championOf(own, clocks, temperature);
}

}  // namespace tokendraw::kernels::cuda
