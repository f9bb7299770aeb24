#include "support/cases.h"

namespace tokendraw::test {
namespace {

TEST_ON_EACH_BACKEND(AcceptTokens);

constexpr int32_t kMaxDraft = 5;
constexpr int32_t kLength = 12;

struct Batch {
  int32_t size;
  int32_t width;
  Ids drafts = {}, targets = {}, contexts = {}, counts = {}, lengths = {};
  std::vector<uint8_t> finished_steps = {};

  AcceptTokensArgs put(Rig& rig) const {
    const Shape rows{size, width};
    return {rig.put(drafts).view({size, width, kMaxDraft}),
            rig.put(targets).view({size, width, kLength}),
            rig.put(contexts).view(rows),
            rig.put(counts),
            rig.put(finished_steps).view({kMaxDraft + 1, size, width}),
            rig.put(lengths).view(rows),
            rig.put(std::vector<uint8_t>(lengths.size(), 9)).view(rows),
            rig.put(Ids{77}),
            rig.put(Ids{77})};
  }
};

TEST_P(AcceptTokens, CutsAfterAMismatchAtEveryIndex) {
  Cases cases(1);
  for (const int32_t width : {1, 3}) {
    Batch batch{400, width};
    const int32_t rows = batch.size * width;
    for (int32_t i = 0; i < (kMaxDraft + 1) * rows; ++i)
      batch.finished_steps.push_back(cases.between(0, 3));
    for (int32_t i = 0; i < batch.size; ++i) batch.counts.push_back(i % (kMaxDraft + 1));
    Ids lengths;
    std::vector<uint8_t> finished;
    for (int32_t row = 0; row < rows; ++row) {
      const int32_t context = cases.between(0, kLength - kMaxDraft - 1);
      const int32_t sampled =
          cases.oneIn(3) ? cases.between(0, kMaxDraft) : batch.counts[row / width] + 1;
      const int32_t mismatch = cases.between(0, kMaxDraft);
      for (int32_t i = 0; i < kLength; ++i)
        batch.targets.push_back(static_cast<int32_t>(cases.bits()));
      for (int32_t i = 0; i < kMaxDraft; ++i) {
        batch.drafts.push_back(batch.targets[row * kLength + context + i] ^
                               (i == mismatch ? 1 : 0));
      }
      batch.contexts.push_back(context);
      batch.lengths.push_back(context + sampled);
      const int32_t compared = std::min(sampled, batch.counts[row / width]);
      lengths.push_back(context + (mismatch < compared ? mismatch + 1 : sampled));
      finished.push_back(batch.finished_steps[std::min(mismatch, compared) * rows + row]);
    }
    const AcceptTokensArgs args = batch.put(rig_);
    acceptTokens(GetParam(), args);
    EXPECT_EQ(toVector<int32_t>(args.sequence_lengths), lengths);
    EXPECT_EQ(toVector<uint8_t>(args.finished), finished);
    EXPECT_EQ(toVector<int32_t>(args.finished_sum)[0], rows - std::ranges::count(finished, 0));
    EXPECT_EQ(toVector<int32_t>(args.bad_rows), Ids{0});
  }
}

TEST_P(AcceptTokens, LeavesRowsOutOfRangeAlone) {
  const Batch batch{4,
                    1,
                    Ids(4 * kMaxDraft, 1),
                    Ids(4 * kLength),
                    {0, -1, 0, 10},
                    {2, 2, 6, 5},
                    {3, 3, 3, 15},
                    std::vector<uint8_t>(4 * (kMaxDraft + 1))};
  AcceptTokensArgs args = batch.put(rig_);
  if (GetParam() == Device::kCpu) {
    EXPECT_REFUSED(acceptTokens(GetParam(), args), "row 1");
    EXPECT_EQ(toVector<int32_t>(args.sequence_lengths), batch.lengths);
  } else {
    acceptTokens(GetParam(), args);
    EXPECT_EQ(toVector<int32_t>(args.sequence_lengths), (Ids{1, 3, 3, 15}));
    EXPECT_EQ(toVector<int32_t>(args.bad_rows), Ids{3});
  }
  args.num_drafts = args.num_drafts.slice(0, 3);
  EXPECT_REFUSED(acceptTokens(GetParam(), args), "num_drafts must have shape [4]");
}

}  // namespace
}  // namespace tokendraw::test
