#include "kernels/draw/cpu/row.h"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "kernels/draw/cpu/draw.h"
#include "kernels/draw/decide.h"
#include "kernels/draw/short_list.h"

namespace tokendraw::kernels::cpu {

namespace {

constexpr ptrdiff_t tokenRoom(int32_t tiles) { return ptrdiff_t{tiles} * kTileSize + kBlockSize; }
constexpr ptrdiff_t tileRoom(int32_t tiles) { return ptrdiff_t{tiles} + kBlockSize; }

/// So many candidates too many cost less to carry than to find.
constexpr int32_t slackFor(int32_t count) { return count / 4; }

/// Visits each place whose bound reaches `needed`, which a visit may raise: the likely ones first.
template <class Visit>
void forEachReaching(float* bounds, int32_t count, std::initializer_list<int32_t> likely,
                     const float& needed, Visit visit) {
  for (const int32_t place : likely) {
    if (std::exchange(bounds[place], -kInfinity) >= needed) visit(place);
  }
  for (int32_t place = 0; place < count; ++place) {
    if (bounds[place] >= needed) visit(place);
  }
}

}  // namespace

size_t Row::scratchBytes(int32_t vocab_size) {
  constexpr size_t kPerToken = sizeof(Rank) + sizeof(float) + sizeof(int32_t);
  constexpr size_t kPerTile = 2 * sizeof(TileSummary) + sizeof(RoughTileClock) + sizeof(float);
  const int32_t tiles = tileCount(vocab_size);
  return larger(kPerToken * tokenRoom(tiles) + kPerTile * tileRoom(tiles), kHandoverScratchBytes);
}

Row::Row(Floats logits, int32_t vocab_size, RowPlan& plan, Needs needs, std::byte* scratch)
    : loops_(loops()),
      plan_(plan),
      needs_(needs),
      logits_(logits),
      vocab_size_(vocab_size),
      tiles_(tileCount(vocab_size)),
      list_(reinterpret_cast<Rank*>(scratch)),
      candidates_{reinterpret_cast<float*>(list_ + tokenRoom(tiles_)),
                  reinterpret_cast<int32_t*>(list_ + tokenRoom(tiles_)) + tokenRoom(tiles_), 0},
      summaries_(reinterpret_cast<TileSummary*>(candidates_.tokens + tokenRoom(tiles_))),
      clocks_(reinterpret_cast<RoughTileClock*>(summaries_ + 2 * tileRoom(tiles_))),
      bounds_(reinterpret_cast<float*>(clocks_ + tileRoom(tiles_))) {
  // A stretch is still in the first cache when its masses are summed.
  constexpr int32_t kStretch = 16;
  const int32_t whole_tiles = vocab_size / kTileSize;
  for (int32_t first = 0; first < tiles_; first += kStretch) {
    const int32_t end = smaller(first + kStretch, tiles_);
    loops_.maxima(logits + int64_t{first} * kTileSize, smaller(end, whole_tiles) - first,
                  summaries_ + first);
    if (end > whole_tiles)
      summaries_[whole_tiles] = {loops_.maximum(look(View::kRaw, whole_tiles)), 0};
    if (!needs.any(Needs::kRaw | Needs::kMass)) continue;
    for (int32_t tile = first; tile < end; ++tile) weigh(tile);
  }
  if (needs.any(Needs::kEdits) && !needs.any(Needs::kMass | Needs::kPivot)) boundEdits();
  if (needs.any(Needs::kTileClocks)) loops_.tile_clocks(plan.clocks, tiles_, clocks_);
}

/// Adds the masses to a summary that has the raw maximum.
void Row::weigh(int32_t tile) {
  TileSummary& summary = summaries_[tile];
  if (needs_.any(Needs::kRaw)) {
    summary.mass = loops_.tile_mass(look(View::kRaw, tile), {summary.maximum, Scale::factorFor(1)});
    summaries(View::kRaw)[tile] = summary;
  }
  if (!needs_.any(Needs::kMass)) return;
  if (needs_.any(Needs::kEdits)) tighten(tile);
  if (summary.maximum == -kInfinity) return;
  const Tile& values = look(View::kProcessed, tile);
  if (!needs_.any(Needs::kRawIsProcessed)) {
    summary.mass = loops_.tile_mass(values, {summary.maximum, plan_.sampling.factor});
  }
  if (needs_.any(Needs::kUnmaskedCount)) unmasked_ += loops_.count(values, 0, kUnmasked);
}

/// Whether the mask allows none of a tile's tokens.
bool Row::isShut(int32_t tile) const {
  if (plan_.edits.mask == nullptr) return false;
  const uint32_t* words = plan_.edits.mask + ptrdiff_t{tile} * maskWords(kTileSize);
  return std::all_of(words, words + maskWords(tokensIn(tile)), std::logical_not());
}

/// Whether the edits may raise one of a tile's values.
bool Row::mayRise(int32_t tile) const {
  const Edits& edits = plan_.edits;
  if (edits.shared_bias.data != nullptr || !edits.penalties.onlyLower()) return true;
  // That leaves biases, and a biased token is looked up.
  const uint32_t* words = edits.marks.codes + ptrdiff_t{tile} * TokenMarks::codeWords(kTileSize);
  uint32_t look_ups = 0;
  for (int32_t i = 0; i < TokenMarks::codeWords(kTileSize); ++i) {
    look_ups |= TokenMarks::lookUpsIn(words[i]);
  }
  return look_ups != 0;
}

/// Where edits only lower, a raw maximum bounds the processed one. Most such tiles are never
/// edited.
void Row::boundEdits() {
  loose_ = true;
  const Edits& edits = plan_.edits;
  const bool marks_raise = edits.marks.codes != nullptr && !edits.marks_only_lower;
  if (edits.shared_bias.data == nullptr && !marks_raise) return;
  for (int32_t tile = 0; tile < tiles_; ++tile) {
    if (mayRise(tile)) tighten(tile);
  }
}

/// Makes a tile's processed maximum exact, and returns it as a peak.
Rank Row::tighten(int32_t tile) {
  float& maximum = summaries_[tile].maximum;
  // No mask may hide an invalid logit.
  if (maximum < kInfinity)
    maximum = isShut(tile) ? -kInfinity : loops_.maximum(look(View::kProcessed, tile));
  return rankOf(maximum, tile * kTileSize);
}

const Tile& Row::look(View view, int32_t tile) {
  const bool edited = view == View::kProcessed && needs_.any(Needs::kEdits);
  Recent& recent = recent_[tile % kRecentTiles];
  Tile& values = recent_values_[tile % kRecentTiles];
  if (recent.tile != tile || (recent.edited && !edited)) {
    loops_.load(logits_ + int64_t{tile} * kTileSize, tokensIn(tile), values);
    recent = {tile, false};
  }
  if (edited && !recent.edited) edit(tile, values);
  recent.edited = edited;
  return values;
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
  std::ranges::fill(recent_, Recent());
  boundEdits();
}

template <class Visit>
void Row::lookFrom(View view, Rank floor, Visit visit) {
  const Threshold threshold(floor);
  const TileSummary* tiles = summaries(view);
  for (int32_t tile = 0; tile < tiles_; ++tile) {
    if (tiles[tile].maximum < valueOf(floor) || !threshold.reaches(tiles[tile].maximum, tile))
      continue;
    visit(look(view, tile), tile * kTileSize);
  }
}

Rank Row::peak(View view) {
  const Rank bound = loops_.peak(summaries(view), tiles_);
  if (view == View::kRaw || !loose_) return bound;
  Rank peak = tighten(tileOf(tokenOf(bound)));
  for (int32_t tile = 0; tile < tiles_ && peak < bound; ++tile) {
    if (Threshold(peak + 1).reaches(summaries_[tile].maximum, tile))
      peak = larger(peak, tighten(tile));
  }
  return peak;
}

Rank Row::best(Rank peak) {
  const Tile& values = look(View::kProcessed, tileOf(tokenOf(peak)));
  candidates_.size = 0;
  loops_.gather(values, tokenOf(peak), valueOf(peak), candidates_);
  return rankOf(candidates_.values[0], candidates_.tokens[0]);
}

Mass Row::totalMass(View view, Scale scale) const {
  return loops_.total_mass(summaries(view), tiles_, scale);
}

bool Row::looksFlat(Scale scale) const {
  const auto near = [&](TileSummary tile) { return scale.log2Weight(tile.maximum) > kNearTop; };
  return 2 * std::count_if(summaries_, summaries_ + tiles_, near) > tiles_;
}

int32_t Row::countFrom(View view, Rank floor) {
  int32_t count = 0;
  lookFrom(view, floor,
           [&](const Tile& values, int32_t first) { count += loops_.count(values, first, floor); });
  return count;
}

Tally Row::tally(Rank floor, Scale scale) {
  Tally tally{};
  lookFrom(View::kProcessed, floor, [&](const Tile& values, int32_t first) {
    tally.count += loops_.count(values, first, floor);
    tally.mass += loops_.mass(values, first, floor, scale);
  });
  return tally;
}

Mass Row::estimateMass(Rank floor, Scale scale, Mass goal, Mass doubt) {
  const Threshold threshold(floor);
  Mass mass = 0;
  for (int32_t tile = 0; tile < tiles_ && mass < goal + doubt; ++tile) {
    if (!threshold.reaches(summaries_[tile].maximum, tile)) continue;
    mass += loops_.estimate_mass(look(View::kProcessed, tile), tile * kTileSize, floor, scale);
  }
  return mass;
}

template <class Transform>
Rank Row::raceUnder(Rank peak, Rank floor, Scale scale, const Transform& transform) {
  const int32_t luckiest = loops_.tile_bounds(summaries_, clocks_, tiles_, floor, scale, bounds_);
  Contender best;
  float needed = Transform::kLeastWinner - 2 * kScoreMargin;
  const auto visit = [&](int32_t tile) {
    // No token does better than it would with the tile's earliest clock.
    const float lead = roughScore(0, clocks_[tile].earliest());
    candidates_.size = 0;
    loops_.gather(look(View::kProcessed, tile), tile * kTileSize,
                  valueOf(larger(floor, floorAt(scale.valueAt(needed - lead)))), candidates_);
    if (candidates_.size == 0) return;
    // No transform raises a weight, so these scores bound those under it.
    Heat heat;
    const int32_t favourite =
        loops_.heat(candidates_, floor, scale, plan_.clocks, clocks_[tile], heat);
    const auto enter = [&](int32_t i) {
      const int32_t token = candidates_.tokens[i];
      const Entrant entrant = transform(candidates_.values[i], token);
      if (entrant.log2_weight == -kInfinity) return;
      best.meet({rankOf(entrant.value, token), entrant.log2_weight + heat.leads.at[i]},
                plan_.clocks, Transform::temperature(plan_.sampling.temperature));
      needed = larger(needed, best.score - 2 * kScoreMargin);
    };
    forEachReaching(heat.scores.at, candidates_.size, {favourite}, needed, enter);
  };
  // These two set a score that dismisses most tiles unseen.
  forEachReaching(bounds_, tiles_, {tileOf(tokenOf(peak)), luckiest}, needed, visit);
  return best.rank;
}

Rank Row::race(Rank peak, Rank floor, Scale scale, Mass /*mass*/) {
  return raceUnder(peak, floor, scale, Unchanged{scale});
}

Rank Row::raceResidual(Rank peak, const Distribution& target, const Residual& residual) {
  return raceUnder(peak, target.floor, target.scale, residual);
}

float Row::value(int32_t token) {
  return look(View::kProcessed, tileOf(token)).at[token % kTileSize];
}

float Row::keepBest(int32_t count, int32_t slack) {
  const Level level = loops_.level(candidates_.values, candidates_.size, count, slack);
  // Only ties make a larger excess, and the highest ids lose them.
  int32_t excess = level.count - count > slack ? level.count - count : 0;
  for (int32_t i = candidates_.size - 1; excess > 0; --i) {
    const bool tied = candidates_.values[i] == level.least;
    candidates_.values[i] = tied ? -kInfinity : candidates_.values[i];
    excess -= tied ? 1 : 0;
  }
  loops_.sift(candidates_, level.least);
  return level.least;
}

void Row::gather(View view, float least, int32_t most) {
  const TileSummary* tiles = summaries(view);
  candidates_.size = 0;
  for (int32_t tile = 0; tile < tiles_; ++tile) {
    if (tiles[tile].maximum < least) continue;
    loops_.gather(look(view, tile), tile * kTileSize, least, candidates_);
    // A later token loses a tie.
    if ((candidates_.size - kTileSize / 2) / 2 >= most)
      least = std::nextafter(keepBest(most, slackFor(most)), kInfinity);
  }
}

void Row::select(View view, int32_t count, int32_t slack) {
  for (int32_t tiles = tilesForBest(count, tiles_);; tiles *= 2) {
    const bool takes_all = tiles == 0 || tiles >= tiles_;
    float least = -kLargestFloat;
    if (!takes_all) {
      std::transform(summaries(view), summaries(view) + tiles_, bounds_,
                     [](TileSummary tile) { return tile.maximum; });
      const Level level = loops_.level(bounds_, tiles_, tiles, slackFor(tiles));
      if (level.count >= tiles) least = level.least;
    }
    gather(view, least, count);
    if (candidates_.size >= count || least == -kLargestFloat) break;
  }
  if (candidates_.size - count > slack) keepBest(count, slack);
}

void Row::sortIntoList() {
  // Candidates come by id, so that ties are in order.
  if (std::is_sorted(candidates_.values, candidates_.values + candidates_.size, std::greater()))
    return loops_.ranks(candidates_, list_);
  // Highway's sort asks the system for random numbers, which takes as long as sorting this many.
  constexpr int32_t kFew = 6 * kBlockSize;
  if (candidates_.size <= kFew) {
    Rank unsorted[kFew];
    loops_.ranks(candidates_, unsorted);
    return loops_.sort_few(unsorted, candidates_.size, list_);
  }
  thread_local const hwy::Sorter sorter;
  loops_.ranks(candidates_, list_);
  sorter(list_, candidates_.size, hwy::SortDescending());
}

const Mass* Row::weighList(int32_t count, Scale scale) const {
  auto* weights = reinterpret_cast<Mass*>(candidates_.values);
  loops_.weights(list_, count, scale, weights);
  return weights;
}

int32_t Row::list(View view, float /*top*/, int32_t count) {
  select(view, count, slackFor(count));
  sortIntoList();
  return smaller(count, candidates_.size);
}

Rank Row::cutByCount(float /*top*/, int32_t count) {
  select(View::kProcessed, count, 0);
  loops_.ranks(candidates_, list_);
  return *std::min_element(list_, list_ + candidates_.size);
}

Cut Row::cutByMass(Rank floor, Scale scale, Mass goal) {
  gather(View::kProcessed, valueOf(floor), vocab_size_);
  sortIntoList();
  const Mass* weights = weighList(candidates_.size, scale);
  const Tally kept =
      prefixOfList(list_, candidates_.size, floor, goal, [&](int32_t i) { return weights[i]; });
  return {list_[kept.count - 1], kept};
}

Tally Row::trimList(int32_t count, Rank floor, Scale scale, float top_p) const {
  const Mass* weights = weighList(count, scale);
  return kernels::trimList(list_, count, floor, top_p, [&](int32_t i) { return weights[i]; });
}

Rank Row::raceList(int32_t count, Scale scale) const {
  if (count == 1) return list_[0];
  float* scores = candidates_.values;
  const bool by_tile = tiles_ + kBlockSize < count;
  if (by_tile) loops_.tile_clocks(plan_.clocks, tiles_, clocks_);
  loops_.scores(list_, count, scale, plan_.clocks, by_tile ? clocks_ : nullptr, scores);
  return list_[kernels::raceList(list_, count, plan_.clocks, plan_.sampling.temperature,
                                 [&](int32_t i) { return scores[i]; })];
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
