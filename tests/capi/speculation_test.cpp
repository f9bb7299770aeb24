#include "c_rig.h"

namespace tokendraw::test {
namespace {

using testing::ElementsAre;

TEST_ON_EACH_BACKEND(CSpeculation);

/// Rows that leave one token each to draw.
Rows forcing(const Ids& tokens) {
  Rows rows(tokens.size(), Row(kVocab, -kInf));
  for (size_t i = 0; i < tokens.size(); ++i) rows[i][tokens[i]] = 0;
  return rows;
}

int32_t addSeeded(const CDecoder& decoder, const Ids& prompt = {}) {
  td_request request = defaults(td_request_init);
  request.prompt = inC(prompt);
  request.has_seed = true;
  return add(decoder, request);
}

/// The arguments of one verification, and the arrays that it writes.
struct Verification {
  Verification(Rig& rig, const Rows& rows, const Ids& slots, const Ids& drafts)
      : positions(inC(rig.outputs(rows.size()))),
        counts(rig.put(Ids(slots.size()))),
        status(rig.put(Ids(slots.size(), -1))),
        path(rig.put(Ids(rows.size()))) {
    inputs.requests = static_cast<int32_t>(slots.size());
    inputs.draft_width = static_cast<int32_t>(drafts.size() / slots.size());
    inputs.logits = inC(rig.logits(rows));
    inputs.slots = rig.put(slots).data<int32_t>();
    inputs.drafts = rig.put(drafts).data<int32_t>();
  }

  td_result run(const CDecoder& decoder) const {
    const td_verify_outputs outputs{sizeof outputs, &positions, counts.data<int32_t>(),
                                    status.data<int32_t>(), path.data<int32_t>()};
    return td_decoder_verify(decoder.get(), &inputs, &outputs, nullptr);
  }

  td_verify_inputs inputs = sized<td_verify_inputs>();
  td_outputs positions;
  Tensor counts, status, path;
};

TEST_P(CSpeculation, VerifiesATreeAndAShortChain) {
  const CDecoder decoder = create(configFor(GetParam()));
  const Ids slots{addSeeded(decoder), addSeeded(decoder)};
  Verification call(rig_, forcing({6, 1, 7, 8, 9, 4}), slots, {5, 6, 8, 9});
  call.inputs.draft_parents = rig_.put(Ids{-1, -1, -1, 0}).data<int32_t>();
  call.inputs.draft_counts = rig_.put(Ids{2, 1}).data<int32_t>();
  EXPECT_OK(call.run(decoder));
  EXPECT_THAT(tokensOf(decoder, slots[0]), ElementsAre(6, 7));
  EXPECT_THAT(tokensOf(decoder, slots[1]), ElementsAre(8, 9));
  EXPECT_THAT(toVector<int32_t>(call.counts), ElementsAre(2, 2));
  EXPECT_THAT(toVector<int32_t>(call.status), testing::Each(TD_STATUS_RUNNING));
  EXPECT_THAT(toVector<int32_t>(call.path), ElementsAre(0, 2, -1, 0, 1, -1));
}

TEST_P(CSpeculation, DraftsAndRejectsAsCppDoes) {
  const Rows small = randomRows(1, 1);
  const Rows target{small[0], randomRows(1, 2)[0]};
  const td_draft_sampling c_sampling{true, true, true, true, 1.5F, 40, 0.9F, 0.01F};
  const DraftSampling sampling{1.5F, 40, 0.9F, 0.01F};
  const CDecoder decoder = create(configFor(GetParam()));
  const int32_t slot = addSeeded(decoder);
  DynamicDecodeLayer layer(rig_.config(kVocab, 4, 4096));
  const Slot twin = layer.add({.seed = 0});

  for (int round = 0; round < 30; ++round) {
    const Tensor slots = rig_.put(Ids{slot});
    const Tensor drafts = rig_.put(Ids{0}).view({1, 1});
    auto drafting = sized<td_draft_inputs>();
    drafting.logits = inC(rig_.logits(small));
    drafting.slots = slots.data<int32_t>();
    drafting.drafts = drafts.data<int32_t>();
    drafting.draft_width = 1;
    drafting.sampling = c_sampling;
    drafting.for_rejection = true;
    EXPECT_OK(td_decoder_draft(decoder.get(), &drafting, nullptr));
    Verification call(rig_, target, {slot}, toVector<int32_t>(drafts));
    call.inputs.draft_logits = drafting.logits;
    call.inputs.draft_sampling = c_sampling;
    EXPECT_OK(call.run(decoder));

    layer.draft({.logits = rig_.logits(small),
                 .slots = slots,
                 .drafts = drafts,
                 .sampling = sampling,
                 .for_rejection = true});
    layer.verify({.logits = rig_.logits(target).view({1, 2, kVocab}),
                  .slots = slots,
                  .drafts = drafts,
                  .draft_logits = rig_.logits(small).view({1, 1, kVocab}),
                  .draft_sampling = sampling},
                 {.positions = rig_.outputs(2), .counts = call.counts});
  }
  EXPECT_EQ(tokensOf(decoder, slot), layer.tokens(twin));
  EXPECT_GT(layer.tokens(twin).size(), 30);
}

TEST_P(CSpeculation, LooksUpDrafts) {
  const CDecoder decoder = create(configFor(GetParam()));
  const Tensor drafts = rig_.put(Ids(4));
  const Tensor counts = rig_.put(Ids(2));
  td_lookup_inputs inputs = defaults(td_lookup_inputs_init);
  inputs.requests = 2;
  inputs.draft_width = 2;
  inputs.slots =
      rig_.put(Ids{addSeeded(decoder, {1, 2, 3, 1}), addSeeded(decoder, {4, 5})}).data<int32_t>();
  inputs.drafts = drafts.data<int32_t>();
  inputs.draft_counts = counts.data<int32_t>();
  EXPECT_OK(td_decoder_look_up_drafts(decoder.get(), &inputs, nullptr));
  EXPECT_THAT(toVector<int32_t>(drafts), ElementsAre(2, 3, -1, -1));
  EXPECT_THAT(toVector<int32_t>(counts), ElementsAre(2, 0));
}

TEST_P(CSpeculation, RefusesTooManyDraftsAndTooFewRows) {
  td_decoder_config config = configFor(GetParam());
  config.max_drafts = 1;
  const CDecoder decoder = create(config);
  const int32_t slot = addSeeded(decoder);
  const Verification wide(rig_, forcing({1, 2, 3}), {slot}, {1, 2});
  EXPECT_INVALID(wide.run(decoder), "max_drafts is 1");
  EXPECT_INVALID(Verification(rig_, forcing({1}), {slot}, {1}).run(decoder), "rows must be 2");
  EXPECT_THAT(tokensOf(decoder, slot), ElementsAre());

  // A caller whose header lacks the field gets its default.
  config.size = offsetof(td_decoder_config, max_drafts);
  const CDecoder older = create(config);
  addSeeded(older);
  EXPECT_OK(wide.run(older));
}

TEST_P(CSpeculation, AcceptsTokens) {
  const auto ids = [&](const Ids& values) { return rig_.put(values).data<int32_t>(); };
  const Tensor lengths = rig_.put(Ids{3, 3});
  const Tensor finished = rig_.put(std::vector<uint8_t>(2));
  const Tensor sum = rig_.put(Ids{9});
  const td_accept_tokens_args args{
      .size = sizeof args,
      .device = inC(GetParam()),
      .batch_size = 1,
      .beam_width = 2,
      .max_drafts = 2,
      .max_length = 4,
      .draft_tokens = ids({5, 6, 5, 6}),
      .target_tokens = ids({1, 5, 6, 0, 1, 7, 6, 0}),
      .context_lengths = ids({1, 1}),
      .num_drafts = ids({2}),
      .finished_steps = rig_.put(std::vector<uint8_t>{0, 0, 0, 1, 1, 1}).data<uint8_t>(),
      .sequence_lengths = lengths.data<int32_t>(),
      .finished = finished.data<uint8_t>(),
      .finished_sum = sum.data<int32_t>(),
      .bad_rows = nullptr};
  EXPECT_OK(td_accept_tokens(&args, nullptr));
  EXPECT_THAT(toVector<int32_t>(lengths), ElementsAre(3, 2));
  EXPECT_THAT(toVector<uint8_t>(finished), ElementsAre(1, 0));
  EXPECT_THAT(toVector<int32_t>(sum), ElementsAre(1));
  EXPECT_INVALID(td_accept_tokens(nullptr, nullptr), "args is null");
}

}  // namespace
}  // namespace tokendraw::test
