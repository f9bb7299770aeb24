#include "kernels/draw/cpu/row.h"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <cstring>

#include "kernels/draw/cpu/draw.h"
#include "kernels/draw/decide.h"
#include "kernels/draw/short_list.h"

namespace tokendraw::kernels::cpu {

size_t Row::scratchBytes(int32_t vocab_size) {
  constexpr size_t kPerTile =
      kTileSize * sizeof(Rank) + 2 * sizeof(TileSummary) + sizeof(RoughTileClock) + sizeof(float);
  return larger(kPerTile * tileCount(vocab_size), kHandoverScratchBytes);
}

Row::Row(Floats logits, int32_t vocab_size, RowPlan& plan, Needs needs, std::byte* scratch)
    : loops_(loops()),
      plan_(plan),
      needs_(needs),
      logits_(logits),
      vocab_size_(vocab_size),
      tiles_(tileCount(vocab_size)),
      list_(reinterpret_cast<Rank*>(scratch)),
      summaries_(reinterpret_cast<TileSummary*>(list_ + ptrdiff_t{tiles_} * kTileSize)),
      clocks_(reinterpret_cast<RoughTileClock*>(summaries_ + ptrdiff_t{tiles_} * 2)),
      bounds_(reinterpret_cast<float*>(clocks_ + tiles_)) {
  int32_t tile = 0;
  if (!needs.any(Needs::kRaw | Needs::kMass | Needs::kEdits)) {
    tile = vocab_size / kTileSize;
    loops_.maxima(logits, tile, summaries_);
  }
  for (; tile < tiles_; ++tile) summarise(tile);
  if (needs.any(Needs::kTileClocks)) loops_.tile_clocks(plan.clocks, tiles_, clocks_);
}

void Row::summarise(int32_t tile) {
  Tile values;
  load(View::kRaw, tile, values);
  TileSummary summary{loops_.maximum(values), 0};
  if (needs_.any(Needs::kRaw)) {
    summary.mass = loops_.tile_mass(values, {summary.maximum, Scale::factorFor(1)});
    summaries(View::kRaw)[tile] = summary;
  }
  // No mask may hide an invalid logit.
  if (needs_.any(Needs::kEdits) && !needs_.any(Needs::kPivot) && summary.maximum < kInfinity) {
    edit(tile, values);
    summary.maximum = loops_.maximum(values);
  }
  if (needs_.any(Needs::kMass) && !needs_.any(Needs::kRawIsProcessed)) {
    const Scale scale{summary.maximum, plan_.sampling.factor};
    summary.mass = loops_.tile_mass(values, scale);
  }
  if (needs_.any(Needs::kUnmaskedCount)) unmasked_ += loops_.count(values, 0, kUnmasked);
  summaries_[tile] = summary;
}

void Row::load(View view, int32_t tile, Tile& values) const {
  loops_.load(logits_ + int64_t{tile} * kTileSize, tokensIn(tile), values);
  if (view == View::kProcessed && needs_.any(Needs::kEdits)) edit(tile, values);
}

void Row::edit(int32_t tile, Tile& values) const {
  const Edits& edits = plan_.edits;
  const int32_t first = tile * kTileSize;
  if (edits.shared_bias.data != nullptr) {
    Tile amounts;
    loops_.load(edits.shared_bias + first, tokensIn(tile), amounts);
    loops_.add(amounts, values);
  }
  if (edits.mask != nullptr) {
    loops_.mask(edits.mask + first / kMaskWordBits, maskWords(tokensIn(tile)), values);
  }
  if (edits.marks.codes != nullptr) loops_.apply_marks(edits, first, values);
}

void Row::pivot(Pivot pivot) {
  plan_.edits.pivot = pivot;
  Tile values;
  for (int32_t tile = 0; tile < tiles_; ++tile) {
    load(View::kProcessed, tile, values);
    summaries_[tile].maximum = loops_.maximum(values);
  }
}

template <class Visit>
void Row::lookFrom(View view, Rank floor, Visit visit) const {
  const Threshold threshold(floor);
  const TileSummary* tiles = summaries(view);
  Tile values;
  for (int32_t tile = 0; tile < tiles_; ++tile) {
    if (tiles[tile].maximum < valueOf(floor) || !threshold.reaches(tiles[tile].maximum, tile))
      continue;
    load(view, tile, values);
    visit(values, tile * kTileSize);
  }
}

Rank Row::peak(View view) const {
  Rank highest = 0;
  for (int32_t tile = 0; tile < tiles_; ++tile) {
    highest = larger(highest, rankOf(summaries(view)[tile].maximum, tile * kTileSize));
  }
  return highest;
}

Rank Row::best(Rank peak) {
  Tile values;
  load(View::kProcessed, tokenOf(peak) / kTileSize, values);
  loops_.collect(values, tokenOf(peak), floorAt(valueOf(peak)), list_);
  return list_[0];
}

Mass Row::totalMass(View view, Scale scale) const {
  return loops_.total_mass(summaries(view), tiles_, scale);
}

bool Row::looksFlat(Scale scale) const {
  const auto near = [&](TileSummary tile) { return scale.log2Weight(tile.maximum) > kNearTop; };
  return 2 * std::count_if(summaries_, summaries_ + tiles_, near) > tiles_;
}

int32_t Row::countFrom(View view, Rank floor) const {
  int32_t count = 0;
  lookFrom(view, floor,
           [&](const Tile& values, int32_t first) { count += loops_.count(values, first, floor); });
  return count;
}

Tally Row::tally(Rank floor, Scale scale) const {
  Tally tally{};
  lookFrom(View::kProcessed, floor, [&](const Tile& values, int32_t first) {
    tally.count += loops_.count(values, first, floor);
    tally.mass += loops_.mass(values, first, floor, scale);
  });
  return tally;
}

Mass Row::estimateMass(Rank floor, Scale scale, Mass goal, Mass doubt) const {
  const Threshold threshold(floor);
  Mass mass = 0;
  Tile values;
  for (int32_t tile = 0; tile < tiles_ && mass < goal + doubt; ++tile) {
    if (!threshold.reaches(summaries_[tile].maximum, tile)) continue;
    load(View::kProcessed, tile, values);
    mass += loops_.estimate_mass(values, tile * kTileSize, floor, scale);
  }
  return mass;
}

template <class Transform>
Rank Row::raceUnder(Rank peak, Rank floor, Scale scale, const Transform& transform) {
  const Threshold threshold(floor);
  int32_t luckiest = 0;
  for (int32_t tile = 0; tile < tiles_; ++tile) {
    const float maximum = summaries_[tile].maximum;
    bounds_[tile] = threshold.reaches(maximum, tile)
                        ? roughScore(scale.log2Weight(maximum), clocks_[tile].earliest())
                        : -kInfinity;
    if (bounds_[tile] > bounds_[luckiest]) luckiest = tile;
  }

  Contender best;
  const auto needed = [&] {
    return larger(best.score, Transform::kLeastWinner) - 2 * kScoreMargin;
  };
  const auto visit = [&](int32_t tile) {
    if (bounds_[tile] < needed()) return;
    bounds_[tile] = -kInfinity;
    Tile values;
    load(View::kProcessed, tile, values);
    // No token does better than it would with the tile's earliest clock.
    const float lead = roughScore(0, clocks_[tile].earliest());
    const Rank hopeful = larger(floor, floorAt(scale.valueAt(needed() - lead)));
    Rank* end = loops_.collect(values, tile * kTileSize, hopeful, list_);
    if (end != list_) std::iter_swap(list_, std::max_element(list_, end));
    for (const Rank rank : std::span(list_, end)) {
      if (scale.log2Weight(valueOf(rank)) + lead < needed()) continue;
      const int32_t token = tokenOf(rank);
      const Entrant entrant = transform(valueOf(rank), token);
      if (entrant.log2_weight == -kInfinity) continue;
      const float clock = clocks_[tile].of(token, plan_.clocks.tokenWord(token));
      best.meet({rankOf(entrant.value, token), roughScore(entrant.log2_weight, clock)},
                plan_.clocks, Transform::temperature(plan_.sampling.temperature));
    }
  };
  // These two set a score that dismisses most tiles unseen.
  visit(tokenOf(peak) / kTileSize);
  visit(luckiest);
  for (int32_t tile = 0; tile < tiles_; ++tile) visit(tile);
  return best.rank;
}

Rank Row::race(Rank peak, Rank floor, Scale scale, Mass /*mass*/) {
  return raceUnder(peak, floor, scale, Unchanged{scale});
}

Rank Row::raceResidual(Rank peak, const Distribution& target, const Residual& residual) {
  return raceUnder(peak, target.floor, target.scale, residual);
}

float Row::value(int32_t token) const {
  Tile values;
  load(View::kProcessed, tileOf(token), values);
  return values.at[token % kTileSize];
}

void Row::sortList(int32_t count) {
  thread_local const hwy::Sorter sorter;
  sorter(list_, count, hwy::SortDescending());
}

int32_t Row::collect(View view, Rank floor, int32_t most) {
  int32_t found = 0;
  lookFrom(view, floor, [&](const Tile& values, int32_t first) {
    found = static_cast<int32_t>(loops_.collect(values, first, floor, list_ + found) - list_);
    if (found / 4 < most) return;
    sortList(found);
    found = most;
    floor = list_[most - 1];
  });
  return found;
}

int32_t Row::list(View view, float /*top*/, int32_t count) {
  const int32_t tiles = tilesForBest(count, tiles_);
  int32_t found = 0;
  if (tiles > 0) {
    for (int32_t tile = 0; tile < tiles_; ++tile) {
      list_[tile] = rankOf(summaries(view)[tile].maximum, (tile + 1) * kTileSize - 1);
    }
    sortList(tiles_);
    found = collect(view, larger(kUnmasked, list_[tiles - 1]), count);
  }
  if (found < count) found = collect(view, kUnmasked, count);
  sortList(found);
  return smaller(count, found);
}

Rank Row::cutByCount(float top, int32_t count) {
  return list_[list(View::kProcessed, top, count) - 1];
}

Cut Row::cutByMass(Rank floor, Scale scale, Mass goal) {
  const int32_t found = collect(View::kProcessed, floor, vocab_size_);
  sortList(found);
  const Tally kept = prefixOfList(list_, found, floor, goal,
                                  [&](int32_t i) { return scale.weight(valueOf(list_[i])); });
  return {list_[kept.count - 1], kept};
}

Tally Row::trimList(int32_t count, Rank floor, Scale scale, float top_p) const {
  return kernels::trimList(list_, count, floor, top_p,
                           [&](int32_t i) { return scale.weight(valueOf(list_[i])); });
}

Rank Row::raceList(int32_t count, Scale scale) const {
  return list_[kernels::raceList(
      list_, count, plan_.clocks, plan_.sampling.temperature,
      [&](int32_t i) { return listedScore(list_[i], scale, plan_.clocks); })];
}

Draw drawRow(Floats logits, int32_t vocab_size, RowPlan& plan, std::byte* scratch) {
  if (plan.status != Status::kRunning) return {plan.status};
  if (plan.bans.any()) {
    plan.bans.merge<OneWorker>(plan.edits.mask, vocab_size);
    plan.edits.mask = plan.bans.merged_mask;
  }
  Needs needs(plan, plan.edited());
  if (plan.handover != Handover::kNone) needs.addHandover(plan);
  Row row(logits, vocab_size, plan, needs, scratch);
  return report(row, needs, row.peak(View::kProcessed),
                [&](Rank peak) { return choose(row, plan.sampling, needs, peak); });
}

}  // namespace tokendraw::kernels::cpu
