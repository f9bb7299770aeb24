#include "support/counting_allocator.h"
#include "support/thread_ranks.h"

namespace tokendraw::test {
namespace {

using testing::Each;
using testing::ElementsAre;

TEST_ON_EACH_BACKEND(Memory);

Place hostPlace(Device device) { return device == Device::kCuda ? Place::kPinned : Place::kHost; }

TEST_P(Memory, BuffersZeroFillAndCopy) {
  for (const Place place : {placeOf(GetParam()), hostPlace(GetParam())}) {
    Allocator allocator(place);
    const Buffer buffer(allocator, DataType::kFp64, {5}, nullptr, true);
    EXPECT_THAT(toVector<double>(buffer.tensor()), Each(0));
    fill(buffer.tensor().slice(1, 3), 2.5);
    EXPECT_THAT(toVector<double>(clone(buffer.tensor(), rig_.allocator()).tensor()),
                ElementsAre(0, 2.5, 2.5, 2.5, 0));
    EXPECT_REFUSED(fill(buffer.tensor(), 1), "cannot fill");
    EXPECT_REFUSED(copy(buffer.tensor(), buffer.tensor().slice(0, 4)), "cannot copy");
  }
}

TEST_P(Memory, ABufferHasOneOwner) {
  Allocator& allocator = rig_.allocator();
  Buffer first(allocator, DataType::kInt32, {10});
  Buffer second(allocator, DataType::kInt32, {100});
  EXPECT_EQ(allocator.bytesInUse(), 440);
  second = std::move(first);
  EXPECT_EQ(allocator.bytesInUse(), 40);
  second = {};
  EXPECT_EQ(allocator.bytesInUse(), 0);
}

TEST_P(Memory, AnAllocatorFreesWhatIsLeft) {
  AllocationLog log;
  {
    CountingAllocator allocator(placeOf(GetParam()), log);
    EXPECT_NE(allocator.get()->allocate(100), nullptr);
    EXPECT_EQ(allocator.get()->allocate(0), nullptr);
    EXPECT_EQ(log.live, 1);
  }
  EXPECT_EQ(log.live, 0);
}

TEST_P(Memory, TooMuchIsAnOutOfMemoryError) {
  try {
    rig_.allocator().allocate(size_t{1} << 50);
    FAIL() << "the allocation succeeded";
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::kOutOfMemory);
  }
  EXPECT_EQ(rig_.sample({{0, 1}}, {.temperature = 0.0F})[0].token, 1);
}

/// Runs `work` with the n-th allocation failing, for every n that it reaches.
template <class Work>
void failEachAllocation(Device device, Work work) {
  for (int failing = 1;; ++failing) {
    AllocationLog log{.failing_call = failing};
    CountingAllocator allocator(placeOf(device), log);
    CountingAllocator host_allocator(hostPlace(device), log);
    // The call that fails must succeed when it is made again.
    int failures = 0;
    const auto retrying = [&](auto call) {
      try {
        return call();
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), ErrorCode::kOutOfMemory);
        ++failures;
        return call();
      }
    };
    work(allocator.get(), host_allocator.get(), retrying);
    ASSERT_EQ(log.live, 0) << "failing call " << failing;
    ASSERT_EQ(failures, log.calls >= failing ? 1 : 0);
    if (failures == 0) return;
  }
}

TEST_P(Memory, SlotsSurviveEveryFailedAllocation) {
  failEachAllocation(
      GetParam(), [&](Allocator* allocator, Allocator* host_allocator, auto retrying) {
        DecoderConfig config = rig_.config(3);
        config.bias = {0, 0, 1};
        config.allocator = allocator;
        config.host_allocator = host_allocator;
        auto decoder = retrying([&] { return DynamicDecodeLayer(config); });
        auto buffers = retrying(
            [&] { return OutputBuffers(GetParam(), 1, 2, nullptr, allocator, host_allocator); });
        const Slot slot = retrying([&] { return decoder.add({.temperature = 0}); });
        decoder.step({rig_.logits({{0, 0.5F, 0}}), rig_.put(Ids{slot.index})}, buffers.outputs());
        EXPECT_EQ(decoder.tokens(slot), Ids{2});
      });
}

TEST_P(Memory, TensorMapsSurviveEveryFailedAllocation) {
  failEachAllocation(GetParam(), [&](Allocator* allocator, Allocator*, auto retrying) {
    auto layer = retrying([&] { return DynamicDecodeLayer(3, 3, 0, nullptr, *allocator); });
    const Row penalty{4};
    const Ids step{1};
    const TensorMap inputs{{"repetition_penalty", Tensor::of(penalty)},
                           {"logits", rig_.logits({{1, 2, 0}})},
                           {"step", Tensor::of(step)},
                           {"max_input_length", Tensor::of(step)}};
    TensorMap outputs{{"output_ids", rig_.put(Ids{1, -1}).view({2, 1, 1})}};
    retrying([&] { layer.setup(1, 1, &inputs); });
    retrying([&] { layer.forward(&outputs, &inputs); });
    EXPECT_THAT(toVector<int32_t>(outputs.at("output_ids")), ElementsAre(1, 0));
  });
}

TEST_P(Memory, BeamsSurviveEveryFailedAllocation) {
  failEachAllocation(GetParam(), [&](Allocator* allocator, Allocator*, auto retrying) {
    auto layer = retrying([&] { return DynamicDecodeLayer(3, 3, 2, nullptr, *allocator); });
    const Ids step{0};
    const TensorMap inputs{{"logits", rig_.logits(Rows(2, {1, 2, 0}))},
                           {"step", Tensor::of(step)},
                           {"max_input_length", Tensor::of(step)}};
    TensorMap outputs{{"output_ids", rig_.put(Ids(4)).view({2, 1, 2})},
                      {"parent_ids", rig_.put(Ids(4)).view({2, 1, 2})}};
    retrying([&] { layer.setup(1, 2, &inputs); });
    retrying([&] { layer.forward(&outputs, &inputs); });
    EXPECT_EQ(retrying([&] { return layer.hypotheses({0}); }).at(0).tokens, Ids{1});
  });
}

TEST_P(Memory, SearchesInSlotsSurviveEveryFailedAllocation) {
  failEachAllocation(
      GetParam(), [&](Allocator* allocator, Allocator* host_allocator, auto retrying) {
        DecoderConfig config = rig_.config(3);
        config.allocator = allocator;
        config.host_allocator = host_allocator;
        auto decoder = retrying([&] { return DynamicDecodeLayer(config); });
        const Slot slot = retrying([&] { return decoder.add({.beam_width = 2}); });
        rig_.step(decoder, Rows(2, {1, 2, 0}), Ids(2, slot.index));
        EXPECT_EQ(retrying([&] { return decoder.hypotheses(slot); }).at(1).tokens, Ids{0});
        EXPECT_EQ(retrying([&] { return decoder.tokens(slot); }), Ids{1});
      });
}

TEST_P(Memory, ShardsSurviveEveryFailedAllocation) {
  for (const int32_t max_top_k : {0, 2}) {
    // Both ranks allocate alike, so they fail and try again together.
    ThreadCollective::run(2, [&](Collective& collective) {
      Rig rig(GetParam());
      const int32_t rank = collective.rank();
      failEachAllocation(
          GetParam(), [&](Allocator* allocator, Allocator* host_allocator, auto retrying) {
            DecoderConfig config = rig.config(512);
            config.allocator = allocator;
            config.host_allocator = host_allocator;
            config.shard = {&collective, 256 * rank, 256, 0, max_top_k};
            auto decoder = retrying([&] { return DynamicDecodeLayer(config); });
            const Slot slot = retrying([&] { return decoder.add({.temperature = 0}); });
            EXPECT_EQ(rig.step(decoder, {Row(256, rank)}, {slot.index})[0].token, 256);
          });
    });
  }
}

TEST_P(Memory, ASlotStaysWithinItsBudget) {
  constexpr int32_t kVocabSize = 151936;
  for (const int32_t max_length : {256, 4096, 131072}) {
    DecoderConfig config = rig_.config(kVocabSize, 1, max_length);
    config.max_biases = config.max_word_tokens = config.max_drafts = 0;
    config.allocator = &rig_.allocator();
    const auto bytes_with = [&](int32_t slots) {
      config.max_slots = slots;
      const DynamicDecodeLayer decoder(config);
      return rig_.allocator().bytesInUse();
    };
    constexpr size_t kMaskScratch = kVocabSize / 8;
    const size_t budget = kMaskScratch + kVocabSize / 2 + size_t{24} * max_length;
    // Beams take scratch and the search's state beside it, within 64 KiB a row.
    EXPECT_LE(bytes_with(2) - bytes_with(1), budget - kMaskScratch + (64 << 10));
    config.max_beam_width = 1;
    EXPECT_LE(bytes_with(2) - bytes_with(1), budget);
  }
}

}  // namespace
}  // namespace tokendraw::test
