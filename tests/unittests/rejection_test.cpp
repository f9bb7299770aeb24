#include "support/cases.h"
#include "support/reference.h"
#include "support/verification.h"

namespace tokendraw::test {
namespace {

TEST_ON_EACH_BACKEND(Rejection);

/// Drafts from `drafter` on the requests' own seeds, and verifies against `target`.
Verified speculate(Rig& rig, DecodeLayer& decoder, const Ids& slots, const Rows& target,
                   const Rows& drafter, const DraftSampling& sampling = {}, Layout layout = {}) {
  const int64_t requests = std::ssize(slots);
  const auto width = static_cast<int32_t>(drafter.size());
  const Tensor drafts = matrixOf(rig, Ids(requests * width), requests);
  for (int32_t index = 0; index < width; ++index) {
    decoder.draft({.logits = rig.logits(Rows(requests, drafter[index]), layout),
                   .slots = rig.put(slots),
                   .drafts = drafts,
                   .index = index,
                   .sampling = sampling,
                   .for_rejection = true});
  }
  const auto repeated = [&](const Rows& rows) {
    Rows all;
    for (int64_t i = 0; i < requests; ++i) all.append_range(rows);
    return all;
  };
  return verify(rig, decoder, repeated(target), slots, toVector<int32_t>(drafts),
                {.draft_logits = logitsOf(rig, repeated(drafter), requests, layout),
                 .draft_sampling = sampling},
                3, layout);
}

/// Whether the first two tokens of many seeds follow the target, whose row is the same at each
/// step.
testing::AssertionResult followsTarget(Rig& rig, Request request, const Row& target,
                                       const Row& drafter, const DraftSampling& sampling = {},
                                       int rounds = 12) {
  const int32_t batch = unlessBrief(500, 100);
  const auto vocab_size = static_cast<int32_t>(target.size());
  DynamicDecodeLayer decoder(rig.config(vocab_size, batch));
  std::vector<int64_t> pairs(target.size() * target.size());
  for (int round = 0; round < unlessBrief(rounds, 1); ++round) {
    Ids slots;
    for (int32_t i = 0; i < batch; ++i) {
      request.seed = round * batch + i;
      slots.push_back(decoder.add(request).index);
    }
    const Verified first =
        speculate(rig, decoder, slots, Rows(3, target), Rows(2, drafter), sampling);
    const Verified second =
        speculate(rig, decoder, slots, Rows(3, target), Rows(2, drafter), sampling);
    for (int32_t i = 0; i < batch; ++i) {
      const Ids tokens = first.tokens(i);
      ++pairs.at(tokens.at(0) * vocab_size +
                 (tokens.size() > 1 ? tokens[1] : second.tokens(i).at(0)));
      decoder.release({slots[i]});
    }
    rig.clear();
  }
  std::vector<double> chances;
  const auto next = [&] {
    return reference::distribution(reference::process(target, request), request);
  };
  for (int32_t token = 0; const double chance : next()) {
    request.output = {token++};
    for (const double then : next()) chances.push_back(chance * then);
  }
  return reference::fits(pairs, chances);
}

TEST_P(Rejection, TheCorrectionHasClocksOfItsOwn) {
  EXPECT_TRUE(
      followsTarget(rig_, {}, logsOf({0.1F, 0.5F, 0.4F}), logsOf({0.6F, 0.35F, 0.05F}), {}, 30));
}

TEST_P(Rejection, ATruncatedDrafterIsJudgedByWhatItReallyDrewFrom) {
  EXPECT_TRUE(followsTarget(rig_, {}, {0, 0}, logsOf({0.6F, 0.4F}), {.top_k = 1}));
}

TEST_P(Rejection, FollowsTheTargetUnderFiltersAndPenalties) {
  const Row target{1, 0.5F, 0, -0.5F, 0.8F, -3};
  const Row drafter{0, 1, 0.2F, 0.4F, -1, 1};
  EXPECT_TRUE(followsTarget(rig_, {.temperature = 0.8F, .top_p = 0.9F, .presence_penalty = 1},
                            target, drafter));
  EXPECT_TRUE(followsTarget(rig_, {.top_k = 4, .no_repeat_ngram_size = 1}, target, drafter,
                            {.temperature = 2, .top_k = 0}));
  EXPECT_TRUE(followsTarget(rig_, {.temperature = 0}, target, drafter, {.temperature = 1}, 1));
}

TEST_P(Rejection, AcceptsAsOftenAsTheDistributionsOverlap) {
  const int32_t batch = unlessBrief(4000, 400);
  DynamicDecodeLayer decoder(rig_.config(3, batch));
  Ids slots;
  for (int32_t i = 0; i < batch; ++i) slots.push_back(decoder.add({.seed = i}).index);
  const Rows target(2, logsOf({0.1F, 0.5F, 0.4F}));
  const Ids counts = speculate(rig_, decoder, slots, target, {logsOf({0.6F, 0.35F, 0.05F})}).counts;
  EXPECT_NEAR(static_cast<double>(std::ranges::count(counts, 2)) / batch, 0.5,
              1.9 / std::sqrt(batch));
  EXPECT_THAT(speculate(rig_, decoder, slots, target, {target[0]}).counts, testing::Each(2));
}

TEST_P(Rejection, AnImpossibleDraftOrADraftersNanCostsOnlyTheDraft) {
  DynamicDecodeLayer decoder(rig_.config(3));
  for (int i = 0; i < 3; ++i) decoder.add({});
  const Row row{-kInf, 0, -kInf};
  const Verified verified = verify(rig_, decoder, Rows(6, row), {0, 1, 2}, {0, 3, 1},
                                   {.draft_logits = logitsOf(rig_, {row, row, {0, kNan, 0}}, 3)});
  for (size_t request = 0; request < 3; ++request) EXPECT_EQ(verified.tokens(request), Ids{1});
}

TEST_P(Rejection, ReportsWhatTheReferenceAllowsAndWhatTheCpuGives) {
  Cases cases(1);
  Rig cpu(Device::kCpu);
  for (const auto& [vocab_size, rounds] :
       {std::pair(40, 20), {3000, 20}, {unlessBrief(50257, 9001), 4}}) {
    for (int round = 0; round < unlessBrief(rounds, rounds / 4); ++round) {
      const Layout layout = cases.layout();
      const Rows target = cases.rows(3, vocab_size, layout.type);
      Rows drafter(target.begin(), target.end() - 1);
      const float noise = cases.pick({0.01F, 0.3F, 2.0F});
      for (Row& row : drafter) {
        for (float& value : row) value = rounded(value + cases.uniform(-noise, noise), layout.type);
      }
      DynamicDecodeLayer decoder(rig_.config(vocab_size));
      DynamicDecodeLayer cpu_decoder(cpu.config(vocab_size));
      std::vector<Request> requests(6);
      Ids slots;
      for (Request& request : requests) {
        request = cases.request(vocab_size, 64);
        slots.push_back(decoder.add(request).index);
        cpu_decoder.add(request);
      }
      const Verified verified = speculate(rig_, decoder, slots, target, drafter, {}, layout);
      ASSERT_EQ(verified.positions,
                speculate(cpu, cpu_decoder, slots, target, drafter, {}, layout).positions);
      for (size_t i = 0; i < requests.size(); ++i) {
        for (int32_t j = 0; j < verified.counts[i]; ++j) {
          const Result& result = verified.positions[i * 3 + j];
          const Row values = reference::process(target[j], requests[i]);
          ASSERT_GT(values[result.token], -kInf);
          if (requests[i].logprobs) {
            const double expected = reference::logSoftmax(target[j])[result.token];
            ASSERT_NEAR(result.logprob, expected, 1e-4 + 1e-6 * std::abs(expected));
            ASSERT_GT(result.sampled_logprob, -kInf);
          }
          requests[i].output.push_back(result.token);
        }
      }
      rig_.clear();
      cpu.clear();
    }
  }
}

}  // namespace
}  // namespace tokendraw::test
