#include "support/traffic.h"

#include <set>

namespace tokendraw::test {
namespace {

TEST_ON_EACH_BACKEND(RandomTraffic);

void checkRow(Traffic& traffic, const DecoderConfig& config, int32_t slot, const Row& logits,
              const std::vector<uint32_t>& mask, const Result& result) {
  if (slot == kPaddingRow) {
    ASSERT_EQ(result.status, Status::kIdle);
    return;
  }
  const ModelSlot& model = traffic.slots.at(slot);
  const Request& request = model.request;
  if (traffic.running(slot)) {
    const Row values = reference::process(logits, request, config.bias, mask);
    const auto invalid = [](float value) { return !(value < kInf); };
    if (std::ranges::any_of(logits, invalid) || std::ranges::any_of(values, invalid)) {
      ASSERT_EQ(result.status, Status::kInvalidLogits);
    } else if (reference::order(values).empty()) {
      ASSERT_EQ(result.status, Status::kNoCandidate);
    } else {
      ASSERT_LE(result.status, Status::kLength);
      ASSERT_TRUE(reference::allows(result, logits, values, request)) << describe(request);
    }
  }
  traffic.record(slot, result);
  ASSERT_EQ(std::pair(result.status, result.stop_word), model.ending(config.max_length));
  ASSERT_TRUE(result.token >= 0 && result.token < config.vocab_size);
  if (request.logprobs) {
    ASSERT_EQ(result.cum_logprob, static_cast<float>(model.sum()));
  }
}

/// Returns the statuses that came up.
std::set<Status> runTraffic(Rig& rig, Cases& cases, int32_t vocab_size, int steps) {
  DecoderConfig config = rig.config(vocab_size, cases.between(2, 10), cases.pick({30, 200}));
  if (cases.oneIn(3)) config.bias = cases.chattyRow(vocab_size, DataType::kFp32);
  DynamicDecodeLayer decoder(config);
  Traffic traffic(cases, config, {&decoder});
  std::set<Status> seen;
  for (int step = 0; step < steps && !testing::Test::HasFailure(); ++step) {
    for (int changes = cases.between(1, 3); changes > 0; --changes) traffic.change();
    const Ids slots = traffic.lineUp(config.max_slots + 1);
    const Layout layout = cases.layout();
    Rows rows(slots.size());
    for (Row& row : rows) {
      row = cases.oneIn(4) ? cases.row(vocab_size, layout.type)
                           : cases.chattyRow(vocab_size, layout.type);
      if (cases.oneIn(100)) row[cases.id(vocab_size)] = kNan;
    }
    const StepMasks masks(cases, rows.size(), vocab_size);
    const Results results =
        rig.step(decoder, rows, slots,
                 {.mask = rig.put(masks.tensor()), .mask_rows = rig.put(masks.of_row)}, 20, layout);
    for (size_t row = 0; row < rows.size(); ++row) {
      SCOPED_TRACE(testing::Message() << "V " << vocab_size << " step " << step << " row " << row);
      checkRow(traffic, config, slots[row], rows[row], masks.maskOfRow(row), results[row]);
      seen.insert(results[row].status);
    }
    rig.clear();
  }
  EXPECT_EQ(decoder.freeSlots(), config.max_slots - std::ssize(traffic.slots));
  for (const auto& [slot, model] : traffic.slots) {
    const SlotState state = decoder.state({slot});
    EXPECT_EQ(state.tokens, model.request.output);
    EXPECT_EQ(std::pair(state.status, state.stop_word), model.ending(config.max_length));
    EXPECT_EQ(state.cum_logprob, model.sum());
  }
  return seen;
}

TEST_P(RandomTraffic, MatchesTheReferenceOnSmallVocabularies) {
  Cases cases(1);
  std::set<Status> seen;
  for (const int32_t vocab_size : {2, 9, 33, 259, 300, 1024, 1500, 2049}) {
    seen.merge(runTraffic(rig_, cases, vocab_size, unlessBrief(120, 20)));
  }
  EXPECT_FALSE(seen.contains(Status::kBadInput));
  EXPECT_GE(seen.size(), unlessBrief(7, 4)) << "every other status should come up";
}

TEST_P(RandomTraffic, MatchesTheReferenceOnLargeVocabularies) {
  Cases cases(2);
  for (const int32_t vocab_size : {50257, 131072})
    runTraffic(rig_, cases, vocab_size, unlessBrief(15, 1));
}

}  // namespace
}  // namespace tokendraw::test
