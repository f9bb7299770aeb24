#pragma once

#include <cstddef>

#include "kernels/draw/cpu/loops.h"

namespace tokendraw::kernels::cpu {

/// One row on one thread: the streaming pass, and the loops that decide.h asks for.
class Row {
 public:
  static constexpr bool kQuick = false;
  static constexpr bool kSecondTry = false;
  static constexpr int32_t kLongestRacedList = kMaxListedBest;
  static constexpr bool kEdits = true;

  static size_t scratchBytes(int32_t vocab_size);

  /// Reads the row. `scratch` is aligned for a `Rank`.
  Row(Floats logits, int32_t vocab_size, RowPlan& plan, Needs needs, std::byte* scratch);

  const RowPlan& plan() const { return plan_; }
  int32_t vocabSize() const { return vocab_size_; }
  float value(int32_t token);
  float rawValue(int32_t token) const { return readLogit(logits_[token]); }
  static int32_t writerIndex() { return 0; }
  static int32_t writerCount() { return 1; }

  void pivot(Pivot pivot);
  Rank peak(View view);
  Rank best(Rank peak);
  Mass totalMass(View view, Scale scale) const;
  Mass exactTotalMass(Scale scale) const { return totalMass(View::kProcessed, scale); }
  bool looksFlat(Scale scale) const;
  int32_t unmaskedCount() const { return unmasked_; }

  int32_t countFrom(View view, Rank floor);
  Tally tally(Rank floor, Scale scale);
  Mass estimateMass(Rank floor, Scale scale, Mass goal, Mass doubt);
  Rank race(Rank peak, Rank floor, Scale scale, Mass mass);
  Rank raceResidual(Rank peak, const Distribution& target, const Residual& residual);

  Rank cutByCount(float top, int32_t count);
  Cut cutByMass(Rank floor, Scale scale, Mass goal);

  int32_t list(View view, float top, int32_t count);
  Rank listed(int32_t i) const { return list_[i]; }
  const Rank* listStart() const { return list_; }
  Tally trimList(int32_t count, Rank floor, Scale scale, float top_p) const;
  Rank raceList(int32_t count, Scale scale) const;

 private:
  static constexpr int32_t kRecentTiles = 8;

  TileSummary* summaries(View view) const { return summaries_ + (view == View::kRaw ? tiles_ : 0); }
  int32_t tokensIn(int32_t tile) const {
    return smaller(kTileSize, vocab_size_ - tile * kTileSize);
  }

  void weigh(int32_t tile);
  bool isShut(int32_t tile) const;
  bool mayRise(int32_t tile) const;
  void boundEdits();
  Rank tighten(int32_t tile);
  /// A tile's values, valid until the next look.
  const Tile& look(View view, int32_t tile);
  void edit(int32_t tile, Tile& values) const;
  template <class Visit>
  void lookFrom(View view, Rank floor, Visit visit);
  template <class Transform>
  Rank raceUnder(Rank peak, Rank floor, Scale scale, const Transform& transform);
  /// Makes candidates of the tokens of at least `least`. It may drop any that are not among the
  /// best `most`.
  void gather(View view, float least, int32_t most);
  /// Leaves the best `count` candidates and at most `slack` more. Returns the least value left.
  float keepBest(int32_t count, int32_t slack);
  /// Makes such candidates of the row's tokens.
  void select(View view, int32_t count, int32_t slack);
  void sortIntoList();
  const Mass* weighList(int32_t count, Scale scale) const;

  const Loops& loops_;
  RowPlan& plan_;
  Needs needs_;
  Floats logits_;
  int32_t vocab_size_;
  int32_t tiles_;
  int32_t unmasked_ = 0;
  /// Whether the processed maxima are only upper bounds. All but the peak may be.
  bool loose_ = false;
  Rank* list_;
  /// Once they are listed, their room holds the list's weights or scores.
  Candidates candidates_;
  TileSummary* summaries_;
  RoughTileClock* clocks_;
  float* bounds_;
  /// The last tiles looked at, so that a short row is widened and edited only once.
  struct Recent {
    int32_t tile = -1;
    bool edited = false;
  } recent_[kRecentTiles];
  Tile recent_values_[kRecentTiles];
};

}  // namespace tokendraw::kernels::cpu
