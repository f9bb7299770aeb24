// The tasks of `findSharedBlocks`, in their order. Each runs once for each row.
//
// Comparing every prefix with its owner's would be quadratic in the length. So hashes propose the
// owners, and each block is checked by itself: it has its owner's tokens, and the block before it
// has one owner in both rows. If that holds everywhere, all prefixes are equal by induction.
#pragma once

#include "kernels/compaction/prompts.h"
#include "kernels/compaction/row_table.h"

namespace tokendraw::kernels {

struct BlockSearch {
  Prompts prompts;
  int32_t block_size;
  int32_t blocks;
  int32_t* owners;   ///< [rows, blocks]. Holds places in the tables until they are checked.
  uint64_t* hashes;  ///< [rows, blocks], of the prefixes.
  uint64_t* tables;  ///< One for each block.
  uint32_t* collided;

  TD_SHARED int32_t length(int32_t row) const { return larger(prompts.length(row), 0); }
  TD_SHARED int32_t blocksOf(int32_t row) const { return divideUp(length(row), block_size); }
  TD_SHARED int32_t prefixLength(int32_t row, int32_t block) const {
    return smaller(length(row), (block + 1) * block_size);
  }
  TD_SHARED uint64_t& hash(int32_t row, int32_t block) const {
    return hashes[int64_t{row} * blocks + block];
  }
  TD_SHARED int32_t& owner(int32_t row, int32_t block) const {
    return owners[int64_t{row} * blocks + block];
  }
  TD_SHARED RowTable table(int32_t block) const {
    const int64_t size = RowTable::sizeFor(prompts.rows);
    return {tables + block * size, static_cast<int32_t>(size)};
  }
};

struct HashPrefixesTask : BlockSearch {
  template <class Workers>
  TD_SHARED void run(int32_t row) const {
    if (row == 0 && Workers::index() == 0) *collided = 0;
    // Each worker sums a run of tokens, and then adds the sum of the runs before it.
    const int32_t count = length(row);
    const int32_t share = divideUp(count, Workers::count());
    const int32_t begin = smaller(Workers::index() * share, count);
    const int32_t end = smaller(begin + share, count);
    const int32_t* tokens = prompts.tokens(row);
    const int32_t first_block = begin / block_size;
    int32_t block = first_block;
    uint64_t sum = 0;
    for (int32_t at = begin; at < end;) {
      const int32_t block_end = smaller((block + 1) * block_size, count);
      for (; at < smaller(block_end, end); ++at) sum += prompts.term(at, tokens[at]);
      if (at == block_end) hash(row, block++) = sum;
    }
    const uint64_t before = Workers::sumBefore(sum);
    for (int32_t i = first_block; i < block; ++i) hash(row, i) += before;
  }
};

struct ProposeOwnersTask : BlockSearch {
  template <class Workers>
  TD_SHARED void run(int32_t row) const {
    const int32_t used = blocksOf(row);
    for (int32_t block = Workers::index(); block < used; block += Workers::count()) {
      const uint64_t own = hash(row, block);
      owner(row, block) = table(block).join<OneWorker>(
          own, row, [&](int32_t other) { return hash(other, block) == own; });
    }
  }
};

struct CheckOwnersTask : BlockSearch {
  template <class Workers>
  TD_SHARED void run(int32_t row) const {
    const int32_t used = blocksOf(row);
    bool wrong = false;
    for (int32_t block = Workers::index(); block < blocks; block += Workers::count()) {
      const int32_t other = block < used ? table(block).lowestRow(owner(row, block)) : -1;
      owner(row, block) = other;
      if (other < 0) continue;
      wrong |= prefixLength(other, block) != prefixLength(row, block) ||
               (block > 0 && hash(other, block - 1) != hash(row, block - 1));
    }
    Workers::sync();
    wrong |= prompts.differs<Workers>(row, length(row),
                                      [&](int32_t at) { return owner(row, at / block_size); });
    if (wrong) setBits(collided, 1);
  }
};

/// If two prefixes had one 64-bit hash, finds the owners again by comparing all pairs of rows.
struct RepairOwnersTask : BlockSearch {
  int32_t* error;

  template <class Workers>
  TD_SHARED void run(int32_t row) const {
    if (row == 0) prompts.reportBadLengths<Workers>(error);
    if (prompts.rows == 0 || *collided == 0) return;
    const int32_t used = blocksOf(row);
    for (int32_t other = 0, settled = 0; settled < used; ++other) {
      const int32_t shared = blocksShared<Workers>(row, other);
      for (int32_t block = settled + Workers::index(); block < shared; block += Workers::count())
        owner(row, block) = other;
      settled = larger(settled, shared);
    }
  }

 private:
  template <class Workers>
  TD_SHARED int32_t blocksShared(int32_t row, int32_t other) const {
    const int32_t most = smaller(length(row), length(other));
    int32_t at = Workers::index();
    while (at < most && prompts.tokens(row)[at] == prompts.tokens(other)[at])
      at += Workers::count();
    const int32_t common = Workers::least(smaller(at, most));
    return common == larger(length(row), length(other)) ? blocksOf(row) : common / block_size;
  }
};

void launch(const HashPrefixesTask& task, int32_t count, Stream stream);
void launch(const ProposeOwnersTask& task, int32_t count, Stream stream);
void launch(const CheckOwnersTask& task, int32_t count, Stream stream);
void launch(const RepairOwnersTask& task, int32_t count, Stream stream);

}  // namespace tokendraw::kernels
