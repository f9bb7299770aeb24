// A vocabulary that is split over ranks. Every rank runs the same seeded script.
#include <cmath>
#include <mutex>
#include <set>

#include "support/thread_ranks.h"
#include "support/traffic.h"
#include "support/verification.h"

namespace tokendraw::test {
namespace {

using testing::Each;

TEST_ON_EACH_BACKEND(Shards);

constexpr std::array kPaths{0, 64};

Shard evenShard(Collective& collective, int32_t vocab_size, int32_t max_top_k) {
  const auto edge = [&](int32_t rank) { return vocab_size * rank / collective.ranks(); };
  const int32_t first = edge(collective.rank());
  return {&collective, first, edge(collective.rank() + 1) - first, 0, max_top_k};
}

/// Of any size and alignment, now and then empty, and in no order.
Shard randomShard(Cases& cases, Collective& collective, int32_t vocab_size, int32_t max_top_k) {
  Ids edges{0, vocab_size};
  while (std::ssize(edges) <= collective.ranks()) {
    const int32_t edge = cases.between(0, vocab_size);
    edges.push_back(cases.pick({edge, edge, edge, edge / 256 * 256}));
  }
  std::ranges::sort(edges);
  const int32_t place = (collective.rank() + cases.between(0, 7)) % collective.ranks();
  return {&collective, edges[place], edges[place + 1] - edges[place], 0, max_top_k};
}

Rows columnsOf(const Rows& rows, const Shard& shard) {
  Rows part;
  for (const Row& row : rows)
    part.emplace_back(row.begin() + shard.first_token,
                      row.begin() + shard.first_token + shard.size);
  return part;
}

/// Masses are summed shard by shard, which moves the last bits of a log-probability.
void expectAlike(Results split, const Results& whole) {
  const auto settle = [](float& value, float wanted) {
    if (std::abs(value - wanted) <= 2e-5F + 1e-6F * std::abs(wanted)) value = wanted;
  };
  for (size_t row = 0; row < whole.size(); ++row) {
    Result& result = split[row];
    settle(result.logprob, whole[row].logprob);
    settle(result.cum_logprob, whole[row].cum_logprob);
    settle(result.sampled_logprob, whole[row].sampled_logprob);
    for (size_t i = 0; i < result.top_logprobs.size(); ++i)
      settle(result.top_logprobs[i], whole[row].top_logprobs[i]);
    EXPECT_EQ(result, whole[row]) << "row " << row;
  }
}

/// One rank's decoder beside one that has the whole vocabulary.
class Twins {
 public:
  Twins(Device device, Cases& cases, int32_t vocab_size, const Shard& shard)
      : cases_(cases),
        rig_(device),
        config_(configure(vocab_size, shard)),
        split_(config_),
        whole_([&] {
          DecoderConfig config = config_;
          config.shard = {};
          return config;
        }()),
        traffic_(cases, config_, {&split_, &whole_}) {
    traffic_.adjust = [most = shard.max_top_k](Request& request) {
      if (most > 0 && (request.top_k > most || (request.top_k <= 0 && request.top_p < 1)))
        request.top_k = 1 + std::abs(request.top_k) % most;
    };
  }

  void round() {
    for (int changes = cases_.between(1, 4); changes > 0; --changes) traffic_.change();
    const Ids slots = traffic_.lineUp(cases_.between(kSlots, kSlots + 3));
    const int32_t drafts = cases_.pick({0, 0, kDrafts});
    Layout layout = cases_.layout();
    if (config_.shard.size == 0) layout.padding = 1;
    Rows rows(slots.size() * (drafts + 1));
    for (Row& row : rows) {
      row = cases_.oneIn(2) ? cases_.row(config_.vocab_size, layout.type)
                            : cases_.chattyRow(config_.vocab_size, layout.type);
      if (cases_.oneIn(60)) row[cases_.id(config_.vocab_size)] = kNan;
    }
    const StepMasks masks(cases_, rows.size(), config_.vocab_size);
    const StepInputs inputs{.mask = rig_.put(masks.tensor()), .mask_rows = rig_.put(masks.of_row)};
    if (drafts > 0) {
      verifyBoth(rows, slots, inputs, layout);
    } else {
      const Results whole = rig_.step(whole_, rows, slots, inputs, kTop, layout);
      expectAlike(rig_.step(split_, columnsOf(rows, config_.shard), slots, inputs, kTop, layout),
                  whole);
      for (size_t row = 0; row < slots.size(); ++row) traffic_.record(slots[row], whole[row]);
    }
    rig_.clear();
  }

 private:
  static constexpr int32_t kSlots = 7;
  static constexpr int32_t kDrafts = 3;
  static constexpr int32_t kTop = 20;

  DecoderConfig configure(int32_t vocab_size, const Shard& shard) {
    DecoderConfig config = rig_.config(vocab_size, kSlots, 40);
    config.shard = shard;
    config.shard.max_rows = (kSlots + 3) * (kDrafts + 1);
    config.threads = 1;
    if (cases_.oneIn(3)) config.bias = cases_.chattyRow(vocab_size, DataType::kFp32);
    return config;
  }

  /// The drafts come from the target's own rows, so that most of them stand.
  void verifyBoth(const Rows& rows, const Ids& slots, const StepInputs& step, Layout layout) {
    const Tensor drafts = matrixOf(rig_, Ids(slots.size() * kDrafts), std::ssize(slots));
    for (int32_t index = 0; index < kDrafts; ++index) {
      Rows own;
      for (size_t row = index; row < rows.size(); row += kDrafts + 1) own.push_back(rows[row]);
      split_.draft({rig_.logits(own, layout), rig_.put(slots), drafts, index});
    }
    const VerifyInputs inputs{.mask = step.mask, .mask_rows = step.mask_rows};
    const Ids drafted = toVector<int32_t>(drafts);
    const Verified whole = verify(rig_, whole_, rows, slots, drafted, inputs, kTop, layout);
    const Verified split =
        verify(rig_, split_, columnsOf(rows, config_.shard), slots, drafted, inputs, kTop, layout);
    expectAlike(split.positions, whole.positions);
    EXPECT_EQ(std::tie(split.counts, split.status, split.path),
              std::tie(whole.counts, whole.status, whole.path));
    for (size_t row = 0; row < rows.size(); ++row) {
      if (whole.positions[row].status != Status::kIdle)
        traffic_.record(slots[row / (kDrafts + 1)], whole.positions[row]);
    }
  }

  Cases& cases_;
  Rig rig_;
  DecoderConfig config_;
  DynamicDecodeLayer split_;
  DynamicDecodeLayer whole_;
  Traffic traffic_;
};

void runTwins(Device device, int32_t ranks, int32_t vocab_size, int32_t max_top_k, int rounds) {
  ThreadCollective::run(ranks, [&](ThreadCollective& collective) {
    SCOPED_TRACE(testing::Message()
                 << ranks << " ranks, V " << vocab_size << ", max_top_k " << max_top_k);
    Cases cases(ranks * 1000 + vocab_size + max_top_k);
    Twins twins(device, cases, vocab_size, randomShard(cases, collective, vocab_size, max_top_k));
    for (int round = 0; round < rounds; ++round) twins.round();
  });
}

TEST_P(Shards, AnySplitGivesTheUnsplitResults) {
  for (int32_t ranks = 1; ranks <= unlessBrief(8, 3) && !HasFailure(); ++ranks) {
    for (const int32_t max_top_k : {0, 5, 64, 128}) {
      for (const int32_t vocab_size : {130 + ranks, 1100 + 37 * ranks})
        runTwins(GetParam(), ranks, vocab_size, max_top_k, unlessBrief(60 / (ranks + 2), 2));
    }
  }
}

TEST_P(Shards, SoDoesOneOfARealVocabulary) {
  for (const int32_t max_top_k : kPaths)
    runTwins(GetParam(), 3, unlessBrief(50257, 20001), max_top_k, unlessBrief(5, 2));
}

TEST_P(Shards, SoDoesOneOverTheMostRanks) {
  runTwins(GetParam(), kMaxRanks, 3000, 128, unlessBrief(2, 1));
}

TEST_P(Shards, EightRanksExchangeLittle) {
  constexpr int32_t kVocabSize = 151936;
  const int32_t batch = unlessBrief(64, 8);
  for (const int32_t max_top_k : kPaths) {
    ThreadCollective::run(8, [&](ThreadCollective& collective) {
      Rig rig(GetParam());
      DecoderConfig config = rig.config(kVocabSize, batch);
      config.shard = evenShard(collective, kVocabSize, max_top_k);
      DynamicDecodeLayer decoder(config);
      Ids slots(batch);
      for (int32_t& slot : slots)
        slot = decoder.add({.top_k = 64, .top_p = 0.9F, .top_logprobs = 20}).index;
      collective.calls = 0;
      collective.bytes_from_others = 0;
      const Results results =
          rig.step(decoder, Rows(batch, Row(config.shard.size)), slots, {}, 20, {DataType::kBf16});
      EXPECT_THAT(statusesOf(results), Each(Status::kRunning));
      const double all_gather =
          static_cast<double>(batch) * (kVocabSize - config.shard.size) * sizeof(Bf16);
      const double share = static_cast<double>(collective.bytes_from_others) / all_gather;
      EXPECT_LT(share, max_top_k > 0 ? 0.05 : 0.2);
      EXPECT_EQ(collective.calls, max_top_k > 0 ? 3 : 2);
      if (collective.rank() == 0)
        RecordProperty("share_" + std::to_string(max_top_k), std::to_string(share));
    });
  }
}

TEST_P(Shards, WithoutMinPAndRanksAStepIsOneCollective) {
  ThreadCollective::run(2, [&](ThreadCollective& collective) {
    Rig rig(GetParam());
    DecoderConfig config = rig.config(4);
    config.shard = evenShard(collective, 4, 2);
    config.shard.min_p = false;
    DynamicDecodeLayer decoder(config);
    EXPECT_REFUSED(decoder.add({.min_p = 0.1F}), "shard.min_p");
    EXPECT_REFUSED(decoder.add({.top_k = 3}), "shard.max_top_k is 2");
    EXPECT_REFUSED(decoder.add({.top_p = 0.5F}), "shard.max_top_k of 0");
    EXPECT_REFUSED(decoder.add({.beam_width = 2}), "split vocabulary");
    decoder.add({.temperature = 0, .top_p = 0.5F});
    const Tensor tokens = rig.put(Ids(9));
    const Rows rows = columnsOf({{0, 1, 3, 2}}, config.shard);
    collective.calls = 0;
    decoder.step({rig.logits(rows), rig.put(Ids{0})}, {tokens});
    EXPECT_EQ(toVector<int32_t>(tokens)[0], 2);
    EXPECT_EQ(collective.calls, 1);
    EXPECT_REFUSED(decoder.step({rig.logits(Rows(9, rows[0])), rig.put(Ids(9))}, {tokens}),
                   "shard.max_rows is 8");
    EXPECT_REFUSED(decoder.step({rig.logits({{1}}), rig.put(Ids{0})}, {tokens}),
                   "at least 2 columns");
    EXPECT_REFUSED(verify(rig, decoder, {rows[0], rows[0]}, {0}, {1},
                          {.draft_logits = logitsOf(rig, {Row(4)}, 1)}),
                   "token match");
  });
}

TEST_P(Shards, FreshSeedsAreTheSameOnEveryRank) {
  std::mutex mutex;
  std::set<std::vector<uint64_t>> seeds;
  ThreadCollective::run(3, [&](ThreadCollective& collective) {
    DecoderConfig config = Rig(GetParam()).config(10);
    config.shard = evenShard(collective, 10, 0);
    DynamicDecodeLayer decoder(config);
    const Slot slot = decoder.add({});
    const std::vector own{decoder.seed(slot), decoder.seed(decoder.fork(slot))};
    EXPECT_NE(own[0], own[1]);
    const std::scoped_lock lock(mutex);
    seeds.insert(own);
  });
  EXPECT_EQ(seeds.size(), 1);
}

TEST_P(Shards, ABadSetUpIsRefusedOnEveryRank) {
  using Change = std::function<void(DecoderConfig&)>;
  const std::vector<std::pair<Change, const char*>> faults{
      {[](DecoderConfig& config) { ++config.shard.size; }, "rank 2 overlaps another at token 20"},
      {[](DecoderConfig& config) { --config.shard.size; }, "gap at token 19"},
      {[](DecoderConfig& config) { config.shard.size = -1; }, "rank 1"},
      {[](DecoderConfig& config) { config.shard.first_token = 25; }, "gap at token 10"},
      {[](DecoderConfig& config) { config.max_slots = 0; },
       "max_slots is 8 on rank 0 and 0 on rank 1"},
      {[](DecoderConfig& config) { config.shard.max_top_k = 9; }, "shard.max_top_k"},
      {[](DecoderConfig& config) { config.bias = Row(30, 1); }, "bias"}};
  ThreadCollective::run(3, [&](ThreadCollective& collective) {
    for (const auto& fault : faults) {
      DecoderConfig config = Rig(GetParam()).config(30);
      config.shard = evenShard(collective, 30, 0);
      if (collective.rank() == 1) fault.first(config);
      EXPECT_REFUSED(DynamicDecodeLayer{config}, fault.second);
    }
  });
  EXPECT_REFUSED(DynamicDecodeLayer({.vocab_size = 9, .shard = {.size = 9}}),
                 "collective is missing");
}

TEST_P(Shards, AFailedCollectiveCommitsNothing) {
  for (const int32_t max_top_k : kPaths) {
    ThreadCollective::run(2, [&](ThreadCollective& collective) {
      Rig rig(GetParam());
      DecoderConfig config = rig.config(4);
      config.shard = evenShard(collective, 4, max_top_k);
      DynamicDecodeLayer decoder(config);
      const Slot slot = decoder.add({.min_p = 0.9F, .logprobs = true});
      const Rows rows = columnsOf({{0, 1, 3, 2}}, config.shard);
      const int collectives = max_top_k > 0 ? 3 : 2;
      Ids expected;
      for (int call = 0; call < collectives; ++call) {
        collective.fails_at = collective.calls + call;
        EXPECT_REFUSED(rig.step(decoder, rows, {0}), "the link is down");
        EXPECT_EQ(decoder.tokens(slot), expected);
        expected.push_back(2);
        EXPECT_EQ(rig.step(decoder, rows, {0})[0].status, Status::kRunning);
        if (max_top_k == 0 && call == 0) continue;

        decoder.rollBack(slot, 1);
        collective.drops_at = collective.calls + call;
        EXPECT_EQ(rig.step(decoder, rows, {0})[0].status, Status::kBadInput);
        EXPECT_EQ(rig.step(decoder, rows, {0})[0].status, Status::kRunning);
        EXPECT_EQ(decoder.tokens(slot), expected);
      }
    });
  }
}

TEST_P(Shards, RanksThatHoldDifferentRequestsCommitNothing) {
  ThreadCollective::run(2, [&](ThreadCollective& collective) {
    Rig rig(GetParam());
    DecoderConfig config = rig.config(4);
    config.shard = evenShard(collective, 4, 64);
    DynamicDecodeLayer decoder(config);
    const Slot slot = decoder.add({.seed = collective.rank()});
    decoder.add({.seed = 5});
    EXPECT_EQ(statusesOf(rig.step(decoder, Rows(2, Row(2)), {0, 1})),
              (std::vector{Status::kBadInput, Status::kRunning}));
    EXPECT_TRUE(decoder.tokens(slot).empty());
  });
}

}  // namespace
}  // namespace tokendraw::test
