// What a thread works out for the eight tokens that it has.
#pragma once

#include "kernels/draw/cuda/tiles.cuh"

namespace tokendraw::kernels::cuda {

struct Consecutive {
  int first;
  TD_SHARED int operator[](int i) const { return first + i; }

  /// The floor is moved so that ids count from `first`. If its last tie lies before, the carry
  /// rules out its value.
  TD_SHARED bool admits(Rank floor, const Values& values, int i) const {
    return Threshold(floor + static_cast<uint32_t>(first)).admits(values.at[i], i);
  }
};

struct Scattered {
  int at[kPerLane];
  TD_SHARED int operator[](int i) const { return at[i]; }
  TD_SHARED bool admits(Rank floor, const Values& values, int i) const {
    return Threshold(floor).admits(values.at[i], at[i]);
  }
};

/// Rough clocks, for the group that starts at `first`.
TD_SHARED Values clocksOfGroup(const Clocks& clocks, RoughTileClock of_tile, int first) {
  const PhiloxWords random[] = {clocks.tokenWords(first), clocks.tokenWords(first + 4)};
  Values made;
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) made.at[i] = of_tile.of(first + i, random[i / 4].words[i % 4]);
  return made;
}

TD_SHARED Values clocksOfGroup(const Clocks& clocks, int first) {
  return clocksOfGroup(clocks, clocks.roughTile(tileOf(first)), first);
}

// Of the tokens that a floor admits.

template <class Tokens>
TD_SHARED uint32_t countOf(const Values& values, const Tokens& tokens, Rank floor) {
  uint32_t count = 0;
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) count += tokens.admits(floor, values, i) ? 1 : 0;
  return count;
}

template <class Tokens>
TD_SHARED Mass roughMassOf(const Values& values, const Tokens& tokens, Rank floor, Scale scale) {
  float sum = 0;
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    const float weight = roughExp2(scale.log2Weight(values.at[i]));
    if (tokens.admits(floor, values, i)) sum += weight;
  }
  return nearestUint64(sum * static_cast<float>(Mass{1} << kMassBits));
}

template <class Tokens>
TD_SHARED void addToTally(Tally& tally, const Values& values, const Tokens& tokens, Rank floor,
                          Scale scale) {
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    // Masking the value first leaves no branch around the weight.
    const bool admitted = tokens.admits(floor, values, i);
    tally.count += admitted ? 1 : 0;
    tally.mass += scale.weight(admitted ? values.at[i] : -kInfinity);
  }
}

/// What an exact summary of the warp's tile adds to the total.
TD_SHARED Mass massOfTile(const Values& values, Scale scale) {
  const float maximum = warpMaximum(values.maximum());
  return scale.massOf({maximum, tileMass(values, {maximum, scale.factor})});
}

}  // namespace tokendraw::kernels::cuda
