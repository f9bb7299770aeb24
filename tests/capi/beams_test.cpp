#include <algorithm>
#include <cstring>

#include "c_rig.h"

namespace tokendraw::test {
namespace {

TEST_ON_EACH_BACKEND(CBeams);

constexpr int32_t kWidth = 3;
constexpr int32_t kColumns = 9;

TEST_P(CBeams, SearchesAsTheCppInterfaceDoes) {
  Ids ends;
  for (int32_t id = 0; id < 40; ++id) ends.push_back(id);
  for (const td_early_stopping mode :
       {TD_EARLY_STOPPING_FALSE, TD_EARLY_STOPPING_TRUE, TD_EARLY_STOPPING_NEVER}) {
    DynamicDecodeLayer peer(rig_.config(kVocab));
    const Slot peer_slot = peer.add({.end_ids = ends,
                                     .max_new_tokens = kColumns,
                                     .beam_width = kWidth,
                                     .length_penalty = 1.7F,
                                     .early_stopping = static_cast<EarlyStopping>(mode),
                                     .diversity_rate = 0.4F});
    const CDecoder decoder = create(configFor(GetParam()));
    td_request request = defaults(td_request_init);
    request.end_ids = inC(ends);
    request.max_new_tokens = kColumns;
    request.beam_width = kWidth;
    request.length_penalty = 1.7F;
    request.early_stopping = mode;
    request.diversity_rate = 0.4F;
    const int32_t slot = add(decoder, request);

    for (int step = 0; step < kColumns; ++step) {
      const Rows rows = randomRows(kWidth, step);
      const Outputs wanted{.tokens = rig_.put(Ids(kWidth)), .parents = rig_.put(Ids(kWidth))};
      peer.step({rig_.logits(rows), rig_.put(Ids(kWidth, peer_slot.index))}, wanted);
      const Outputs got{.tokens = rig_.put(Ids(kWidth, -1)), .parents = rig_.put(Ids(kWidth, -1))};
      const td_step_inputs inputs = inputsFor(rig_, rows, Ids(kWidth, slot));
      const td_outputs outputs = inC(got);
      EXPECT_OK(td_decoder_step(decoder.get(), &inputs, &outputs, nullptr));
      EXPECT_EQ(toVector<int32_t>(got.tokens), toVector<int32_t>(wanted.tokens));
      EXPECT_EQ(toVector<int32_t>(got.parents), toVector<int32_t>(wanted.parents));
    }

    auto sizes = sized<td_hypotheses>();
    EXPECT_OK(td_decoder_hypotheses(decoder.get(), slot, nullptr, &sizes));
    ASSERT_EQ(sizes.count, kWidth);
    Ids lengths(kWidth), tokens(kWidth * kColumns), status(kWidth), stop_words(kWidth);
    Row logprobs(kWidth * kColumns), sums(kWidth), scores(kWidth);
    td_hypotheses found{
        sizeof found,   kWidth,           kColumns,        0,           0,
        lengths.data(), tokens.data(),    logprobs.data(), sums.data(), scores.data(),
        status.data(),  stop_words.data()};
    EXPECT_OK(td_decoder_hypotheses(decoder.get(), slot, nullptr, &found));
    EXPECT_EQ(sizes.longest, std::ranges::max(lengths));
    for (int32_t row = 0; const Hypothesis& wanted : peer.hypotheses(peer_slot)) {
      EXPECT_THAT(wanted.tokens, testing::ElementsAreArray(&tokens[row * kColumns], lengths[row]));
      EXPECT_THAT(wanted.logprobs,
                  testing::ElementsAreArray(&logprobs[row * kColumns], lengths[row]));
      EXPECT_EQ(sums[row], wanted.cum_logprob);
      EXPECT_EQ(scores[row], wanted.score);
      EXPECT_EQ(static_cast<Status>(status[row]), wanted.status);
      EXPECT_EQ(stop_words[row++], wanted.stop_word);
    }

    found.columns = sizes.longest - 1;
    EXPECT_INVALID(td_decoder_hypotheses(decoder.get(), slot, nullptr, &found), "columns is");
    found.rows = kWidth - 1;
    EXPECT_INVALID(td_decoder_hypotheses(decoder.get(), slot, nullptr, &found), "rows is 2");
    EXPECT_INVALID(td_decoder_hypotheses(decoder.get(), slot, nullptr, nullptr), "is null");
    request.early_stopping = 3;
    EXPECT_INVALID(td_decoder_add(decoder.get(), &request, nullptr, &found.count),
                   "early_stopping");
  }
}

TEST_P(CBeams, UpdatesTheCacheIndirection) {
  const auto put = [&](const Ids& ids) { return rig_.put(ids).data<int32_t>(); };
  const Tensor target = rig_.put(Ids(6));
  td_cache_indirection_args args{sizeof args,
                                 inC(GetParam()),
                                 2,
                                 3,
                                 put({0, 0, 0, 0, 1, 0}),
                                 target.data<int32_t>(),
                                 put({0, 0}),
                                 put({1, 0}),
                                 put({2, 2}),
                                 nullptr};
  EXPECT_OK(td_update_cache_indirection(&args, nullptr));
  EXPECT_EQ(toVector<int32_t>(target), (Ids{0, 1, 0, 0, 0, 1}));
  args.rows = -1;
  EXPECT_INVALID(td_update_cache_indirection(&args, nullptr), "rows must not be negative");
}

/// A struct as a program built against version 0.1.0 has it, before bytes that are not its own.
template <class Struct, size_t kSize>
struct Old {
  Old() { std::memset(&memory, 0xff, sizeof memory); }

  bool restIsUntouched() const {
    const auto bytes = std::as_bytes(std::span(&memory, 1)).subspan(kSize);
    return std::ranges::count(bytes, std::byte{0xff}) == std::ssize(bytes);
  }

  Struct memory;
  size_t size = kSize;
};

TEST_P(CBeams, RefusesMoreBeamsThanItHasRoomFor) {
  td_decoder_config config = configFor(GetParam());
  config.max_beam_width = kWidth - 1;
  td_request request = defaults(td_request_init);
  request.beam_width = kWidth;
  int32_t slot = -1;
  EXPECT_INVALID(td_decoder_add(create(config).get(), &request, nullptr, &slot),
                 "max_beam_width is 2");
}

TEST_P(CBeams, AConfigThatEndsWithMaxDraftsKeepsRoomForBeams) {
  Old<td_decoder_config, offsetof(td_decoder_config, max_drafts) + 8> config;
  EXPECT_OK(td_decoder_config_init(&config.memory, config.size));
  EXPECT_TRUE(config.restIsUntouched());
  config.memory.device = inC(GetParam());
  config.memory.vocab_size = kVocab;
  // That caller's tail padding may hold anything.
  std::memset(reinterpret_cast<char*>(&config.memory) + config.size - 4, 0xff, 4);
  td_request request = defaults(td_request_init);
  request.beam_width = kWidth;
  EXPECT_EQ(add(create(config.memory), request), 0);
}

TEST_P(CBeams, AProgramBuiltBeforeBeamsStillSamples) {
  const CDecoder decoder = create(configFor(GetParam()));
  Old<td_request, 168> request;
  EXPECT_OK(td_request_init(&request.memory, request.size));
  EXPECT_TRUE(request.restIsUntouched());
  request.memory.temperature = 0;
  const int32_t slot = add(decoder, request.memory);

  auto config = sized<td_output_buffers_config>();
  config.device = inC(GetParam());
  config.rows = 1;
  td_output_buffers* buffers = nullptr;
  EXPECT_OK(td_output_buffers_create(&config, &buffers));
  Old<td_outputs, 96> outputs;
  outputs.memory.size = outputs.size;
  EXPECT_OK(td_output_buffers_outputs(buffers, &outputs.memory));

  const Rows rows = randomRows(1, 1);
  const td_step_inputs inputs = inputsFor(rig_, rows, {slot});
  EXPECT_OK(td_decoder_step(decoder.get(), &inputs, &outputs.memory, nullptr));
  EXPECT_OK(td_output_buffers_fetch(buffers, nullptr));
  EXPECT_OK(td_output_buffers_take(buffers, &outputs.memory));
  EXPECT_TRUE(outputs.restIsUntouched());
  EXPECT_EQ(*outputs.memory.tokens, std::ranges::max_element(rows[0]) - rows[0].begin());

  auto current = sized<td_outputs>();
  EXPECT_OK(td_output_buffers_outputs(buffers, &current));
  EXPECT_NE(current.parents, nullptr);
  td_output_buffers_destroy(buffers);
}

}  // namespace
}  // namespace tokendraw::test
