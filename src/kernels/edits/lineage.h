// The beams of a search share their past as a tree, so reordering them copies nothing.
#pragma once

#include "kernels/portable.h"

namespace tokendraw::kernels {

/// A token of one beam at one step. Each beam has a column of nodes, one for each step, and a link
/// is the distance from a node's column to the other node's.
struct alignas(16) BeamNode {
  uint32_t token : 24;
  /// `jump` leads 2^level - 1 steps back.
  uint32_t level : 8;
  int32_t parent;
  int32_t jump;
  float logprob;

  TD_SHARED int32_t span() const { return (1 << level) - 1; }
};

/// One beam's way back through the tree.
struct Lineage {
  const BeamNode* tip = nullptr;
  int32_t column_size = 0;

  TD_SHARED Lineage up() const { return moved(tip->parent, 1); }

  TD_SHARED const BeamNode& back(int32_t steps) const {
    Lineage at = *this;
    TD_FOR (; steps > 0;) {
      const BeamNode node = *at.tip;
      const bool far = node.span() <= steps;
      at = at.moved(far ? node.jump : node.parent, far ? node.span() : 1);
      steps -= far ? node.span() : 1;
    }
    return *at.tip;
  }

  /// A node to follow the tip, which lies `link` columns from it. With `depth`, the number of
  /// nodes up to the tip, it gets the skew-binary jump (Myers, 1983) that makes `back` logarithmic.
  TD_SHARED BeamNode child(int32_t token, float logprob, int32_t link, int32_t depth) const {
    BeamNode node{static_cast<uint32_t>(token), 1, link, link, logprob};
    if (depth == 0 || tip->span() >= depth) return node;
    const BeamNode beyond = *moved(tip->jump, tip->span()).tip;
    if (beyond.level != tip->level) return node;
    node.level = beyond.level + 1;
    node.jump = link + tip->jump + beyond.jump;
    return node;
  }

 private:
  TD_SHARED Lineage moved(int32_t columns, int32_t steps) const {
    return {tip + (int64_t{columns} * column_size - steps), column_size};
  }
};

}  // namespace tokendraw::kernels
