// Filtering and racing a sorted list on one worker. The caller may have worked out the weights and
// scores beforehand.
#pragma once

#include "kernels/draw/clocks.h"
#include "kernels/draw/weights.h"

namespace tokendraw::kernels {

/// The tokens that reach `floor` and have less than `goal` before them.
template <class WeightOf>
TD_SHARED Tally prefixOfList(const Rank* list, int32_t count, Rank floor, Mass goal,
                             WeightOf weight_of) {
  Tally kept{};
  for (; kept.count < count && kept.mass < goal && list[kept.count] >= floor; ++kept.count)
    kept.mass += weight_of(kept.count);
  return kept;
}

template <class WeightOf>
TD_SHARED Tally trimList(const Rank* list, int32_t count, Rank floor, float top_p,
                         WeightOf weight_of) {
  const Mass total = top_p < 1 ? prefixOfList(list, count, kUnmasked, ~Mass{0}, weight_of).mass : 0;
  return prefixOfList(list, count, floor, nucleusGoal(top_p, total), weight_of);
}

TD_SHARED float listedScore(Rank rank, Scale scale, RoughTileClock of_tile, uint32_t word) {
  return roughScore(scale.log2Weight(valueOf(rank)), of_tile.of(tokenOf(rank), word));
}

TD_SHARED float listedScore(Rank rank, Scale scale, const Clocks& clocks) {
  const int32_t token = tokenOf(rank);
  const RoughTileClock of_tile = clocks.roughTile(tileOf(token));
  return listedScore(rank, scale, of_tile, clocks.tokenWord(token));
}

/// The winner's place in the list.
template <class ScoreOf>
TD_SHARED int32_t raceList(const Rank* list, int32_t count, const Clocks& clocks, float temperature,
                           ScoreOf score_of) {
  Contender best;
  int32_t place = 0;
  for (int32_t i = 0; i < count; ++i) {
    best.meet({list[i], score_of(i)}, clocks, temperature);
    if (best.rank == list[i]) place = i;
  }
  return place;
}

}  // namespace tokendraw::kernels
