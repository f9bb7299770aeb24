#include <algorithm>

#include "layers/compaction.h"
#include "support/blank.h"
#include "support/cases.h"

namespace tokendraw::test {
namespace {

TEST_ON_EACH_BACKEND(ContextDups);
TEST_ON_EACH_BACKEND(SharedBlocks);

constexpr uint64_t kAllCollide = 0;

struct Batch {
  std::vector<Ids> rows;  ///< Padded to one width.
  Ids lengths = {};       ///< May be empty.

  int64_t size() const { return std::ssize(rows); }
  int64_t width() const { return rows.empty() ? 3 : std::ssize(rows[0]); }
  int64_t length(int32_t row) const { return lengths.empty() ? width() : lengths[row]; }
  bool samePrefix(int32_t a, int32_t b, int64_t most) const {
    return std::ranges::equal(std::span(rows[a]).first(std::min(length(a), most)),
                              std::span(rows[b]).first(std::min(length(b), most)));
  }
  int32_t lowestWithPrefix(int32_t row, int64_t most) const {
    int32_t lowest = 0;
    while (!samePrefix(lowest, row, most)) ++lowest;
    return lowest;
  }
  Tensor put(Rig& rig) const {
    Ids flat;
    for (const Ids& row : rows) flat.append_range(row);
    return rig.put(flat).view({size(), width()});
  }
};

/// Most rows copy an earlier one, and many then change one token or their length.
Batch randomBatch(Cases& cases) {
  const int32_t width = cases.pick({0, 1, 2, 7, 33, 256, 257, 700, 2049, 4500});
  const int32_t size = width > 256 ? cases.between(1, 24) : cases.pick({0, 1, 2, 9, 40, 257, 600});
  const bool ragged = cases.oneIn(2);
  Batch batch;
  for (int32_t i = 0; i < size; ++i) {
    const bool fresh = i == 0 || cases.oneIn(6);
    const int32_t earlier = fresh ? 0 : cases.between(0, i - 1);
    Ids row = fresh ? Ids(width) : batch.rows[earlier];
    if (fresh) std::ranges::generate(row, [&] { return cases.between(-1, 1); });
    if (width > 0 && cases.oneIn(3))
      row[cases.pick({0, width - 1, cases.between(0, width - 1)})] ^= 1 << cases.between(0, 31);
    batch.rows.push_back(row);
    if (!ragged) continue;
    batch.lengths.push_back(fresh || cases.oneIn(4) ? cases.between(0, width)
                                                    : batch.lengths[earlier]);
  }
  return batch;
}

ContextDupsArgs dupsArgs(Rig& rig, const Batch& batch) {
  const Shape rows{batch.size()};
  return {batch.put(rig),   rig.put(batch.lengths), blank(rig, rows), blank(rig, rows),
          blank(rig, rows), blank(rig, {1}),        blank(rig, {1})};
}

void expectNaiveDups(const Batch& batch, const ContextDupsArgs& found) {
  Ids first_row, to_compact, to_batch;
  for (int32_t row = 0; row < batch.size(); ++row) {
    const int32_t first = first_row.emplace_back(batch.lowestWithPrefix(row, batch.width()));
    if (first == row) to_batch.push_back(row);
    to_compact.push_back(std::ranges::find(to_batch, first) - to_batch.begin());
  }
  EXPECT_EQ(idsOf(found.size), Ids{static_cast<int32_t>(to_batch.size())});
  to_batch.resize(batch.size(), kUntouched);
  EXPECT_EQ(idsOf(found.first_row), first_row);
  EXPECT_EQ(idsOf(found.batch_to_compact), to_compact);
  EXPECT_EQ(idsOf(found.compact_to_batch), to_batch);
  EXPECT_EQ(idsOf(found.error), Ids{0});
}

TEST_P(ContextDups, NumbersRowsByFirstAppearance) {
  const Ids a{1, 2}, b{2, 1}, c{1, 1}, d{2, 2};
  const ContextDupsArgs args = dupsArgs(rig_, {{a, a, b, c, d, d, c, c}});
  findContextDups(GetParam(), args);
  EXPECT_EQ(idsOf(args.first_row), (Ids{0, 0, 2, 3, 4, 4, 3, 3}));
  EXPECT_EQ(idsOf(args.batch_to_compact), (Ids{0, 0, 1, 2, 3, 3, 2, 2}));
  EXPECT_EQ(idsOf(args.compact_to_batch),
            (Ids{0, 2, 3, 4, kUntouched, kUntouched, kUntouched, kUntouched}));
  EXPECT_EQ(idsOf(args.size), Ids{4});
}

TEST_P(ContextDups, TellsPaddingFromTokens) {
  const ContextDupsArgs args =
      dupsArgs(rig_, {{{5, 6, 7}, {5, 6, 0}, {5, 6, 7}, {5, 6, 0}, {5, 6, 9}}, {3, 2, 3, 3, 2}});
  findContextDups(GetParam(), args);
  EXPECT_EQ(idsOf(args.batch_to_compact), (Ids{0, 1, 0, 2, 1}));
}

TEST_P(ContextDups, MatchesTheReferenceEvenIfAllHashesCollide) {
  for (int seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    Cases cases(seed);
    const Batch batch = randomBatch(cases);
    ContextDupsArgs args = dupsArgs(rig_, batch);
    findContextDups(GetParam(), args);
    expectNaiveDups(batch, args);

    args = dupsArgs(rig_, batch);
    args.scratch = rig_.put(Bytes(contextDupsScratchBytes(batch.size()), seed));
    findContextDups(GetParam(), args, kAllCollide, nullptr);
    expectNaiveDups(batch, args);
    rig_.clear();
  }
}

TEST_P(ContextDups, TakesMoreRowsThanPairsCouldBeComparedFor) {
  const int32_t rows = unlessBrief(400'000, 4000);
  const int32_t distinct = rows / 4 * 3;
  Batch batch;
  Ids classes;
  for (int32_t row = 0; row < rows; ++row)
    batch.rows.push_back({7, classes.emplace_back(row % distinct)});
  const ContextDupsArgs args = dupsArgs(rig_, batch);
  findContextDups(GetParam(), args);
  EXPECT_TRUE(idsOf(args.first_row) == classes);
  EXPECT_TRUE(idsOf(args.batch_to_compact) == classes);
  EXPECT_EQ(idsOf(args.size), Ids{distinct});
}

TEST_P(ContextDups, MergesNoRowWithABadLength) {
  const ContextDupsArgs args = dupsArgs(rig_, {std::vector(5, Ids{1, 2}), {2, 3, 3, -1, 2}});
  if (GetParam() == Device::kCpu) {
    EXPECT_REFUSED(findContextDups(GetParam(), args), "lengths must be in [0, 2], got 3 in row 1");
    EXPECT_EQ(idsOf(args.first_row), Ids(5, kUntouched));
    return;
  }
  findContextDups(GetParam(), args);
  EXPECT_EQ(idsOf(args.batch_to_compact), (Ids{0, 1, 2, 3, 0}));
  EXPECT_EQ(idsOf(args.error), Ids{1});
}

TEST_P(ContextDups, RefusesTensorsThatDoNotFit) {
  const ContextDupsArgs good = dupsArgs(rig_, {{{1}, {2}}});
  const auto with = [&](Tensor ContextDupsArgs::* field, const Tensor& tensor) {
    ContextDupsArgs args = good;
    args.*field = tensor;
    findContextDups(GetParam(), args);
  };
  using Args = ContextDupsArgs;
  const Tensor bytes = rig_.put(Bytes(64));
  EXPECT_REFUSED(with(&Args::input_ids, {}), "input_ids is missing");
  EXPECT_REFUSED(with(&Args::input_ids, good.first_row), "input_ids must have 2 axes");
  EXPECT_REFUSED(with(&Args::input_ids, bytes.view({2, 1})), "input_ids must be int32");
  EXPECT_REFUSED(with(&Args::lengths, good.size), "lengths must have shape [2]");
  EXPECT_REFUSED(with(&Args::compact_to_batch, good.size), "compact_to_batch must have shape [2]");
  EXPECT_REFUSED(with(&Args::size, {}), "size is missing");
  EXPECT_REFUSED(with(&Args::scratch, bytes.view({31})), "scratch must have at least 32 bytes");
  EXPECT_REFUSED(with(&Args::scratch, bytes.view({32}, 4)), "scratch must be aligned");
  const Place elsewhere = GetParam() == Device::kCpu ? Place::kDevice : Place::kHost;
  EXPECT_REFUSED(with(&Args::size, {elsewhere, {1}, good.size.data<int32_t>()}), "size must be in");
  EXPECT_REFUSED(contextDupsScratchBytes(-1), "rows must be in");
}

SharedBlocksArgs blocksArgs(Rig& rig, const Batch& batch, int32_t block_size) {
  const int64_t blocks = (batch.width() + block_size - 1) / block_size;
  return {batch.put(rig), rig.put(batch.lengths), block_size, blank(rig, {batch.size(), blocks}),
          blank(rig, {1})};
}

TEST_P(SharedBlocks, NeedsTheWholePrefix) {
  const Batch batch{{{1, 2, 3, 4, 5},
                     {1, 2, 9, 9, 5},
                     {8, 8, 3, 4, 5},
                     {1, 2, 9, 9, 5},
                     {1, 2, 3, 4, 5},
                     {1, 2, 3, 0, 0}},
                    {5, 5, 5, 5, 3, 3}};
  const SharedBlocksArgs args = blocksArgs(rig_, batch, 2);
  findSharedBlocks(GetParam(), args);
  EXPECT_EQ(idsOf(args.owners), (Ids{0, 0, 0, 0, 1, 1, 2, 2, 2, 0, 1, 1, 0, 4, -1, 0, 4, -1}));
}

TEST_P(SharedBlocks, MatchesTheReferenceEvenIfAllHashesCollide) {
  for (int seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    Cases cases(seed);
    const Batch batch = randomBatch(cases);
    const int32_t block_size = cases.pick({batch.width() < 99 ? 1 : 16, 5, 16, 128, INT32_MAX});
    Ids owners;
    for (int32_t row = 0; row < batch.size(); ++row) {
      for (int64_t start = 0; start < batch.width(); start += block_size) {
        owners.push_back(start < batch.length(row) ? batch.lowestWithPrefix(row, start + block_size)
                                                   : -1);
      }
    }
    SharedBlocksArgs args = blocksArgs(rig_, batch, block_size);
    findSharedBlocks(GetParam(), args);
    EXPECT_EQ(idsOf(args.owners), owners);
    EXPECT_EQ(idsOf(args.error), Ids{0});

    args = blocksArgs(rig_, batch, block_size);
    args.scratch =
        rig_.put(Bytes(sharedBlocksScratchBytes(batch.size(), args.owners.shape()[1]), seed));
    findSharedBlocks(GetParam(), args, kAllCollide, nullptr);
    EXPECT_EQ(idsOf(args.owners), owners);
    rig_.clear();
  }
}

TEST_P(SharedBlocks, TakesMoreRowsThanPairsCouldBeComparedFor) {
  Batch batch;
  Ids owners;
  for (int32_t row = 0; row < unlessBrief(300'000, 3000); ++row) {
    batch.rows.push_back({row % 3, 4, 5, row});
    owners.insert(owners.end(), {row % 3, row});
  }
  const SharedBlocksArgs args = blocksArgs(rig_, batch, 3);
  findSharedBlocks(GetParam(), args);
  EXPECT_TRUE(idsOf(args.owners) == owners);
}

TEST_P(SharedBlocks, ReportsBadInput) {
  SharedBlocksArgs args = blocksArgs(rig_, {std::vector(3, Ids{1, 2}), {9, 2, 2}}, 1);
  if (GetParam() == Device::kCpu) {
    EXPECT_REFUSED(findSharedBlocks(GetParam(), args), "got 9 in row 0");
  } else {
    findSharedBlocks(GetParam(), args);
    EXPECT_EQ(idsOf(args.owners), (Ids{-1, -1, 1, 1, 1, 1}));
    EXPECT_EQ(idsOf(args.error), Ids{1});
  }
  args.lengths = {};
  args.block_size = 0;
  EXPECT_REFUSED(findSharedBlocks(GetParam(), args), "block_size must be at least 1, got 0");
  args.block_size = 2;
  EXPECT_REFUSED(findSharedBlocks(GetParam(), args), "owners must have shape [3, 1]");
}

}  // namespace
}  // namespace tokendraw::test
