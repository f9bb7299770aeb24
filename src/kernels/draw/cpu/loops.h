#pragma once

#include "kernels/draw/plan.h"
#include "kernels/draw/weights.h"

namespace tokendraw::kernels::cpu {

struct alignas(64) Tile {
  float at[kTileSize];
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
  Mass (*total_mass)(const TileSummary* summaries, int32_t tiles, Scale scale);
  void (*tile_clocks)(const Clocks& clocks, int32_t tiles, RoughTileClock* out);

  // Over the tokens of a floor, in a tile whose first token is `first`.
  int32_t (*count)(const Tile& tile, int32_t first, Rank floor);
  Mass (*mass)(const Tile& tile, int32_t first, Rank floor, Scale scale);
  Mass (*estimate_mass)(const Tile& tile, int32_t first, Rank floor, Scale scale);
  /// Appends their ranks and returns the new end.
  Rank* (*collect)(const Tile& tile, int32_t first, Rank floor, Rank* out);
};

const Loops& loops();

}  // namespace tokendraw::kernels::cpu
