// The loops that `choose` asks for, over held tokens among which is the whole kept set.
#pragma once

#include "kernels/draw/cuda/held.cuh"
#include "kernels/draw/cuda/leader.cuh"

namespace tokendraw::kernels::cuda {

template <class Tokens, class Transform>
struct HeldField {
  const Held<Tokens>& held;
  const Values& log2_clocks;
  Rank floor;
  Transform transform;

  template <class Enter>
  TD_SHARED void forOwn(Enter enter) const {
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      const Entrant entrant = transform(held.values.at[i], held.tokens[i]);
      const bool admitted = held.tokens.admits(floor, held.values, i);
      enter(entrant.value, held.tokens[i],
            admitted ? entrant.log2_weight - log2_clocks.at[i] : -kInfinity);
    }
  }
  TD_SHARED static void leave() {}
};

/// The whole row's mass is left to the class that derives from this one. Unless it `kSettles`, a
/// close race gives `kNoToken`.
template <class Tokens, bool kSettles>
class HeldRow {
 public:
  static constexpr bool kQuick = false;
  static constexpr bool kSecondTry = false;
  static constexpr int32_t kLongestRacedList = 0;

  TD_SHARED static const RowPlan& plan() { return rowSpace().plan; }
  TD_SHARED static int32_t vocabSize() { return rowSpace().row.vocab_size; }
  TD_SHARED static bool looksFlat(Scale /*scale*/) { return false; }

  TD_SHARED Rank best(Rank peak) const {
    uint32_t own = 0;
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      if (held_.values.at[i] == valueOf(peak)) own = larger<uint32_t>(own, ~held_.tokens[i]);
    }
    return rankOf(valueOf(peak), static_cast<int32_t>(~blockMax(own)));
  }

  TD_SHARED Tally tally(Rank floor, Scale scale) const { return held_.tally(floor, scale); }

  TD_SHARED Mass estimateMass(Rank floor, Scale scale, Mass /*goal*/, Mass /*doubt*/) const {
    const Mass mass = blockSum(roughMassOf(held_.values, held_.tokens, floor, scale));
    Stopwatch::lap(Stage::kSum);
    return mass;
  }

  TD_SHARED Rank cutByCount(float top, int32_t count) const {
    return held_.cutByCount(kUnmasked, top, count);
  }
  TD_SHARED Cut cutByMass(Rank floor, Scale scale, Mass goal) const {
    return held_.cutByMass(floor, scale.top, scale, goal);
  }

  TD_SHARED Rank race(Rank /*peak*/, Rank floor, Scale scale, Mass /*mass*/) const {
    return raceUnder(floor, Unchanged{scale});
  }
  TD_SHARED Rank raceResidual(Rank /*peak*/, const Distribution& target,
                              const Residual& residual) const {
    return raceUnder(target.floor, residual);
  }

 protected:
  TD_SHARED void setClocks(const Values& clocks) {
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) log2_clocks_.at[i] = roughLog2(clocks.at[i]);
  }

  Held<Tokens> held_;

 private:
  template <class Transform>
  TD_SHARED Rank raceUnder(Rank floor, const Transform& transform) const {
    const Rank leader =
        raceRoughly(HeldField<Tokens, Transform>{held_, log2_clocks_, floor, transform}).rank;
    return leader != kNoToken || !kSettles ? leader
                                           : raceClosely(held_, log2_clocks_, floor, transform);
  }

  template <class Transform>
  static __device__ __noinline__ Rank raceClosely(Held<Tokens> held, Values log2_clocks, Rank floor,
                                                  Transform transform) {
    return raceExactly(HeldField<Tokens, Transform>{held, log2_clocks, floor, transform},
                       plan().clocks, Transform::temperature(plan().sampling.temperature));
  }

  Values log2_clocks_ = {};
};

}  // namespace tokendraw::kernels::cuda
