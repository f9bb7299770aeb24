#include <cmath>

#include "support/traffic.h"
#include "support/verification.h"

namespace tokendraw::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using enum Status;

TEST_ON_EACH_BACKEND(TokenMatch);

Rows favouring(const Ids& tokens) {
  Rows rows(tokens.size(), Row(10));
  for (size_t row = 0; row < rows.size(); ++row) rows[row][tokens[row]] = 5;
  return rows;
}

/// Random trees for one call, and what plain decoding makes of their logits.
struct Plan {
  Ids counts;
  Ids parents;
  Ids drafts;
  Verified expected;
};

/// Decodes one request plainly along a random tree, making most of its drafts come true.
void walkPlainly(Rig& rig, Cases& cases, DecodeLayer& plain, int32_t slot, const Rows& rows,
                 const StepMasks& masks, int32_t width, bool tree, Layout layout, Plan& plan) {
  const auto vocab_size = static_cast<int32_t>(rows[0].size());
  const size_t first_row = plan.expected.positions.size();
  const int32_t count = cases.oneIn(2) ? width : cases.between(0, width);
  Ids parents(width);
  Ids drafts = cases.ids(width, vocab_size);
  for (int32_t i = 0; i < width; ++i) {
    parents[i] = tree ? cases.between(std::max(-1, i - 3), i - 1) : i - 1;
    if (cases.oneIn(20)) drafts[i] = cases.pick({-1, vocab_size});
  }
  Ids path;
  Status status = kIdle;
  for (int32_t node = 0; node >= 0;) {
    const size_t row = first_row + node;
    const StepInputs mask{.mask = rig.put(masks.tensor()),
                          .mask_rows = rig.put(Ids{masks.of_row[row]})};
    const size_t before = slot == kPaddingRow ? 0 : plain.tokens({slot}).size();
    const Result result = rig.step(plain, {rows[row]}, {slot}, mask, 20, layout)[0];
    plan.expected.positions.push_back(result);
    if (slot != kPaddingRow && plain.tokens({slot}).size() > before) path.push_back(node);
    status = result.status;
    const int32_t parent = node - 1;
    node = -1;
    for (int32_t i = 0; i < count && node < 0 && status == kRunning; ++i) {
      if (parents[i] != parent) continue;
      if (!cases.oneIn(4)) drafts[i] = result.token;
      if (drafts[i] == result.token) node = i + 1;
    }
  }
  plan.expected.positions.resize(first_row + width + 1,
                                 rig.step(plain, {rows[0]}, {kPaddingRow}, {}, 20)[0]);
  plan.expected.counts.push_back(static_cast<int32_t>(path.size()));
  plan.expected.status.push_back(status);
  path.resize(width + 1, -1);
  plan.counts.push_back(count);
  plan.expected.path.append_range(path);
  plan.parents.append_range(parents);
  plan.drafts.append_range(drafts);
}

TEST_P(TokenMatch, GivesExactlyWhatPlainDecodingGives) {
  Cases cases(1);
  Rig cpu(Device::kCpu);
  int32_t accepted = 0;
  for (const auto& [vocab_size, steps] :
       {std::pair(9, 80), {300, 80}, {2049, 60}, {unlessBrief(50257, 9001), 8}}) {
    DecoderConfig config = rig_.config(vocab_size, 6, 120);
    DynamicDecodeLayer decoder(config);
    DynamicDecodeLayer plain(cpu.config(vocab_size, 6, 120));
    Traffic traffic(cases, config, {&decoder, &plain});
    for (int step = 0; step < unlessBrief(steps, steps / 4); ++step) {
      for (int changes = cases.between(1, 3); changes > 0; --changes) traffic.change();
      const Ids slots = traffic.lineUp(7);
      const int32_t width = cases.between(0, 8);
      const bool tree = cases.oneIn(2);
      const Layout layout = cases.layout();
      Rows rows(slots.size() * (width + 1));
      for (Row& row : rows) {
        row = cases.chattyRow(vocab_size, layout.type);
        if (cases.oneIn(100)) row[0] = kNan;
      }
      const StepMasks masks(cases, rows.size(), vocab_size);
      Plan plan;
      for (const int32_t slot : slots)
        walkPlainly(cpu, cases, plain, slot, rows, masks, width, tree, layout, plan);

      const VerifyInputs inputs{.draft_counts = rig_.put(plan.counts),
                                .draft_parents = tree ? matrixOf(rig_, plan.parents, 7) : Tensor(),
                                .mask = rig_.put(masks.tensor()),
                                .mask_rows = rig_.put(masks.of_row)};
      const Verified verified = verify(rig_, decoder, rows, slots, plan.drafts, inputs, 20, layout);
      ASSERT_EQ(verified.positions, plan.expected.positions)
          << "V " << vocab_size << " step " << step;
      ASSERT_TRUE(verified == plan.expected) << "V " << vocab_size << " step " << step;
      for (size_t row = 0; row < rows.size(); ++row) {
        if (verified.positions[row].status != kIdle)
          traffic.record(slots[row / (width + 1)], verified.positions[row]);
      }
      for (const int32_t count : verified.counts) accepted += std::max(count - 1, 0);
      rig_.clear();
      cpu.clear();
    }
    for (const auto& [slot, model] : traffic.slots) {
      EXPECT_EQ(decoder.tokens({slot}), model.request.output);
      EXPECT_EQ(decoder.state({slot}).cum_logprob, plain.state({slot}).cum_logprob);
    }
  }
  EXPECT_GT(accepted, unlessBrief(300, 30));
}

TEST_P(TokenMatch, ADrafterWithTheTargetsLogitsIsAlwaysRight) {
  constexpr int32_t kWidth = 5;
  Cases cases(2);
  DynamicDecodeLayer decoder(rig_.config(700));
  const Tensor slots = rig_.put(
      Ids{decoder.add({.top_p = 0.95F, .frequency_penalty = 1, .no_repeat_ngram_size = 2}).index,
          kPaddingRow});
  for (int round = 0; round < 8; ++round) {
    Rows rows(size_t{2} * (kWidth + 1));
    for (Row& row : rows) row = cases.chattyRow(700, DataType::kFp32);
    const Tensor drafts = matrixOf(rig_, Ids(size_t{2} * kWidth), 2);
    for (int32_t index = 0; index < kWidth; ++index) {
      decoder.draft({rig_.logits({rows[index], rows[index]}), slots, drafts, index});
    }
    EXPECT_THAT(toVector<int32_t>(drafts.slice(1, 1)), Each(-1));
    EXPECT_THAT(verify(rig_, decoder, rows, {0, kPaddingRow}, toVector<int32_t>(drafts)).counts,
                ElementsAre(kWidth + 1, 0));
  }
}

TEST_P(TokenMatch, AcceptedDraftsAreCountedAndRejectedOnesAreNot) {
  DynamicDecodeLayer decoder(rig_.config(10));
  decoder.add({.temperature = 0, .frequency_penalty = 0.5F});
  Rows rows = favouring({7, 7, 7, 0, 8, 8});
  rows[3] = {0, 0, 0, 0, 0, 0, 0, 3, 2, 0};
  EXPECT_EQ(verify(rig_, decoder, rows, {0}, {7, 7, 7, 9, 9}).tokens(0), (Ids{7, 7, 7, 8}));
  EXPECT_EQ(rig_.step(decoder, {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0.25F}}, {0})[0].token, 9);
}

TEST_P(TokenMatch, ABadWordSpansHistoryAndDrafts) {
  DynamicDecodeLayer decoder(rig_.config(10));
  decoder.add({.prompt = {4}, .temperature = 0, .bad_words = {{4, 5, 6}}});
  EXPECT_EQ(verify(rig_, decoder, favouring({5, 6, 1}), {0}, {5, 6}).tokens(0), (Ids{5, 0}));
}

TEST_P(TokenMatch, ARequestCanEndInsideARun) {
  DynamicDecodeLayer decoder(rig_.config(10));
  for (const int32_t left : {3, 1})
    decoder.add({.temperature = 0, .end_ids = {2}, .max_new_tokens = left});
  const Verified verified = verify(rig_, decoder, favouring({8, 2, 9, 9, 9, 8, 2, 9, 9, 9}), {0, 1},
                                   {8, 2, 9, 9, 8, 2, 9, 9});
  EXPECT_EQ(verified.tokens(0), (Ids{8, 2}));
  EXPECT_EQ(verified.tokens(1), Ids{8});
  EXPECT_THAT(verified.status, ElementsAre(kEndId, kLength));
}

TEST_P(TokenMatch, ADraftReportsItsLogprobs) {
  DynamicDecodeLayer decoder(rig_.config(3));
  decoder.add({.seed = 1, .temperature = 0.5F, .logprobs = true});
  const Verified verified = verify(rig_, decoder, Rows(2, {2, 1, 0}), {0}, {0});
  ASSERT_EQ(verified.counts[0], 2);
  EXPECT_NEAR(verified.positions[0].logprob, -0.4076, 1e-4);
  EXPECT_NEAR(verified.positions[0].sampled_logprob, -0.1429, 1e-4);
}

TEST_P(TokenMatch, LookupDraftsWhatFollowedTheLongestLatestMatch) {
  DynamicDecodeLayer decoder(rig_.config(10));
  for (const Ids& prompt : {Ids{1, 2, 3, 4, 5, 9, 2, 6, 1, 2}, Ids{2, 3, 4, 2, 5, 6, 7, 2},
                            Ids{5, 6, 5}, Ids{1, 2, 3}, Ids{}}) {
    decoder.add({.prompt = prompt});
  }
  LookupInputs inputs{rig_.put(Ids{0, 1, 2, 3, 4, kPaddingRow}), matrixOf(rig_, Ids(18), 6),
                      rig_.put(Ids(6))};
  decoder.lookUpDrafts(inputs);
  EXPECT_THAT(toVector<int32_t>(inputs.drafts.slice(0, 3)), ElementsAre(3, 4, 5, 5, 6, 7, 6, 5, 6));
  EXPECT_THAT(toVector<int32_t>(inputs.drafts.slice(3, 3)), Each(-1));
  EXPECT_THAT(toVector<int32_t>(inputs.draft_counts), ElementsAre(3, 3, 3, 0, 0, 0));
  inputs.min_ngram = 2;
  decoder.lookUpDrafts(inputs);
  EXPECT_THAT(toVector<int32_t>(inputs.draft_counts), ElementsAre(3, 0, 0, 0, 0, 0));
  inputs.max_ngram = 1;
  EXPECT_REFUSED(decoder.lookUpDrafts(inputs), "min_ngram");
}

TEST_P(TokenMatch, BadArgumentsCommitNothing) {
  DynamicDecodeLayer decoder(rig_.config(10));
  for (int i = 0; i < 3; ++i) decoder.add({.temperature = 0});
  EXPECT_REFUSED(verify(rig_, decoder, favouring(Ids(10)), {0}, Ids(9)), "max_drafts is 8");
  EXPECT_REFUSED(verify(rig_, decoder, favouring({1, 1}), {0}, {1, 1}),
                 "logits must have shape [1, 3");
  const Rows rows = favouring(Ids(6, 1));
  const VerifyInputs tree_by_rejection{.draft_parents = matrixOf(rig_, Ids(4, -1), 2),
                                       .draft_logits = logitsOf(rig_, favouring(Ids(4)), 2)};
  EXPECT_REFUSED(verify(rig_, decoder, rows, {0, 1}, Ids(4, 1), tree_by_rejection), "chains");
  EXPECT_THAT(verify(rig_, decoder, rows, {0, 0}, Ids(4, 1)).status, Each(kBadInput));
  EXPECT_THAT(verify(rig_, decoder, rows, {5, 8}, Ids(4, 1)).status, Each(kBadInput));

  for (const VerifyInputs& inputs :
       {VerifyInputs{.draft_counts = rig_.put(Ids{3, 2})},
        VerifyInputs{.draft_counts = rig_.put(Ids{-1, 2})},
        VerifyInputs{.draft_parents = matrixOf(rig_, {-1, 1, -1, 0}, 2)},
        VerifyInputs{.draft_parents = matrixOf(rig_, {-2, 0, -1, 0}, 2)}}) {
    if (GetParam() == Device::kCpu) {
      EXPECT_REFUSED(verify(rig_, decoder, rows, {0, 2}, Ids(4, 1), inputs), "request 0 needs");
      continue;
    }
    const Verified verified = verify(rig_, decoder, rows, {0, 2}, Ids(4, 1), inputs);
    EXPECT_THAT(verified.status, ElementsAre(kBadInput, kRunning));
    EXPECT_THAT(verified.counts, ElementsAre(0, 3));
  }
  EXPECT_EQ(decoder.tokens({0}), Ids{});
  EXPECT_EQ(decoder.state({0}).status, kRunning);
}

}  // namespace
}  // namespace tokendraw::test
