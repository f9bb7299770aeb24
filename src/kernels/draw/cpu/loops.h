#pragma once

#include "kernels/draw/plan.h"
#include "kernels/draw/weights.h"

namespace tokendraw::kernels::cpu {

struct alignas(64) Tile {
  float at[kTileSize];
};

/// Loops over a list take this many entries at once, so its arrays need as many to spare.
inline constexpr int32_t kBlockSize = 16;

/// Tokens and their values, by rising id.
struct Candidates {
  float* values;
  int32_t* tokens;
  int32_t size;
};

/// A value, and how many reach it.
struct Level {
  float least;
  int32_t count;
};

/// The rough scores of one tile's candidates.
struct Heat {
  Tile scores;
  Tile leads;  ///< What each one's clock adds to its log2 weight.
};

/// The vector loops, built for the best instruction set that this processor has.
struct Loops {
  /// The maxima of a row's first `tiles` tiles, all of them whole.
  void (*maxima)(Floats row, int32_t tiles, TileSummary* summaries);
  /// Reads `count` logits, and masks the rest of the tile.
  void (*load)(Floats from, int32_t count, Tile& tile);
  void (*add)(const Tile& amounts, Tile& tile);
  /// Applies `words` words of a mask.
  void (*mask)(const uint32_t* allowed, int32_t words, Tile& tile);
  void (*apply_marks)(const Edits& edits, int32_t first, Tile& tile);
  float (*maximum)(const Tile& tile);
  uint32_t (*tile_mass)(const Tile& tile, Scale scale);

  // Over the summaries.
  Rank (*peak)(const TileSummary* summaries, int32_t tiles);
  Mass (*total_mass)(const TileSummary* summaries, int32_t tiles, Scale scale);
  void (*tile_clocks)(const Clocks& clocks, int32_t tiles, RoughTileClock* out);
  /// The best score that each tile's tokens of a floor can have. Returns the highest's tile.
  int32_t (*tile_bounds)(const TileSummary* summaries, const RoughTileClock* clocks, int32_t tiles,
                         Rank floor, Scale scale, float* out);

  // Over the tokens of a floor, in a tile whose first token is `first`.
  int32_t (*count)(const Tile& tile, int32_t first, Rank floor);
  Mass (*mass)(const Tile& tile, int32_t first, Rank floor, Scale scale);
  Mass (*estimate_mass)(const Tile& tile, int32_t first, Rank floor, Scale scale);

  /// Appends the tokens of at least `least`.
  void (*gather)(const Tile& tile, int32_t first, float least, Candidates& to);
  /// A level that `count` values reach, or all that are not masked. Ties aside, at most `slack`
  /// more do.
  Level (*level)(float* values, int32_t size, int32_t count, int32_t slack);
  /// Drops the candidates under `least`.
  void (*sift)(Candidates& candidates, float least);
  void (*ranks)(const Candidates& candidates, Rank* out);
  /// For the candidates of one tile; those under the floor score -inf. Returns the best one's
  /// place.
  int32_t (*heat)(const Candidates& candidates, Rank floor, Scale scale, const Clocks& clocks,
                  RoughTileClock tile_clock, Heat& out);

  // Over a list that is padded to whole blocks.
  /// By counting, which takes `count` squared comparisons and no branch.
  void (*sort_few)(const Rank* list, int32_t count, Rank* out);
  void (*weights)(const Rank* list, int32_t count, Scale scale, Mass* out);
  /// `tile_clocks` may be null.
  void (*scores)(const Rank* list, int32_t count, Scale scale, const Clocks& clocks,
                 const RoughTileClock* tile_clocks, float* out);
};

const Loops& loops();

}  // namespace tokendraw::kernels::cpu
