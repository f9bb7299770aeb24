// Every call survives a failure of each allocation that it makes on the host's heap.
#include "support/failing_heap.h"
#include "support/thread_ranks.h"

namespace tokendraw::test {
namespace {

using testing::ElementsAre;

DecoderConfig smallConfig() {
  return {.vocab_size = 3, .max_slots = 4, .max_length = 8, .bias = {0, 0, 0.5F}, .threads = 1};
}

/// On equal logits it alternates between 2 and 1.
Request alternating() {
  return {.temperature = 0,
          .logit_bias = {{1, 0.25F}},
          .bad_words = {{2, 2}},
          .stop_words = {{0, 0}},
          .end_ids = {0}};
}

TEST(Heap, StatelessCalls) {
  failEachHeapAllocation([] {
    Rig rig(Device::kCpu);
    const Tensor logits = rig.logits({{0, 30, 1}});
    const Outputs outputs = rig.outputs(1, 2);
    retrying([&] { sample(logits, {.top_p = 0.5F}, outputs); });
    EXPECT_THAT(download(outputs, 1)[0].top_ids, ElementsAre(1, 2));
  });
}

void decodeThroughSlots(const Shard& shard) {
  Rig rig(Device::kCpu);
  DecoderConfig config = smallConfig();
  config.shard = shard;
  const Request request = alternating();
  auto decoder = retrying([&] { return DynamicDecodeLayer(config); });
  auto buffers = retrying([&] { return OutputBuffers(Device::kCpu, 2, 2); });
  const Slot parent = retrying([&] { return decoder.add(request); });
  const Ids appended{2, 1};
  retrying([&] { decoder.append(parent, appended); });
  const Slot slot = retrying([&] { return decoder.fork(parent); });
  retrying([&] { decoder.release(parent); });
  retrying([&] { decoder.rollBack(slot, 1); });

  const Tensor slots = rig.put(Ids{slot.index});
  const Tensor logits = rig.logits(Rows(2, Row(3)));
  const Tensor drafts = rig.put(Ids{0}).view({1, 1});
  const VerifyOutputs verified{buffers.outputs(), rig.put(Ids{0})};
  retrying([&] { decoder.step({logits.slice(0, 1), slots}, buffers.outputs()); });
  retrying([&] { decoder.lookUpDrafts({.slots = slots, .drafts = drafts}); });
  drafts.at<int32_t>(0) = 2;
  retrying([&] {
    decoder.verify({.logits = logits.view({1, 2, 3}), .slots = slots, .drafts = drafts}, verified);
  });
  retrying([&] { buffers.fetch(); });
  EXPECT_THAT(toVector<int32_t>(buffers.take().tokens), ElementsAre(2, 1));
  EXPECT_THAT(retrying([&] { return decoder.tokens(slot); }), ElementsAre(2, 1, 2, 1));
  EXPECT_EQ(decoder.freeSlots(), 3);
}

TEST(Heap, SlotsAndSpeculation) {
  failEachHeapAllocation([] { decodeThroughSlots({}); });
}

TEST(Heap, Shards) {
  for (const int32_t max_top_k : {0, 2}) {
    failEachHeapAllocation([&] {
      ThreadCollective::run(
          1, [&](Collective& alone) { decodeThroughSlots({&alone, 0, 3, 0, max_top_k}); });
    });
  }
}

TEST(Heap, BeamsAndTheirHypotheses) {
  failEachHeapAllocation([] {
    Rig rig(Device::kCpu);
    DynamicDecodeLayer decoder(smallConfig());
    const Slot slot = retrying([&] { return decoder.add({.beam_width = 2}); });
    const StepInputs inputs{rig.logits(Rows(2, {0.25F, 0, 0})), rig.put(Ids(2, slot.index))};
    const Outputs outputs = rig.outputs(2);
    retrying([&] { decoder.step(inputs, outputs); });
    EXPECT_EQ(retrying([&] { return decoder.hypotheses(slot); }).at(1).tokens, Ids{0});
    EXPECT_EQ(retrying([&] { return decoder.tokens(slot); }), Ids{2});
    EXPECT_EQ(decoder.freeSlots(), 2);
  });
}

TEST(Heap, TensorMaps) {
  for (const int32_t width : {1, 2}) {
    failEachHeapAllocation([&] {
      Rig rig(Device::kCpu);
      const TensorMap inputs{{"repetition_penalty", rig.put(Row{4})},
                             {"logits", rig.logits(Rows(width, {1, 1.5F, 0}))},
                             {"step", rig.put(Ids{1})},
                             {"max_input_length", rig.put(Ids{1})}};
      TensorMap outputs{{"output_ids", rig.put(Ids(2 * width, 1)).view({2, 1, width})},
                        {"parent_ids", rig.put(Ids(2 * width)).view({2, 1, width})}};
      auto layer = retrying([&] { return DynamicDecodeLayer(3, 3, 2, nullptr, rig.allocator()); });
      retrying([&] { layer.setup(1, width, &inputs); });
      retrying([&] { layer.forward(&outputs, &inputs); });
      EXPECT_EQ(outputs.at("output_ids").at<int32_t>(width), 0);
    });
  }
}

TEST(Heap, Compaction) {
  failEachHeapAllocation([] {
    Rig rig(Device::kCpu);
    const Tensor ids = rig.put(Ids{5, 6, 5, 7, 5, 6}).view({3, 2});
    const ContextDupsArgs dups{
        ids, {}, rig.put(Ids(3)), rig.put(Ids(3)), rig.put(Ids(3)), rig.put(Ids(1))};
    const SharedBlocksArgs blocks{ids, {}, 1, rig.put(Ids(6)).view({3, 2})};
    const Tensor compact = rig.put(Ids(4)).view({2, 2});
    const Tensor restored = rig.put(Ids(6)).view({3, 2});
    retrying([&] { findContextDups(Device::kCpu, dups); });
    retrying([&] { findSharedBlocks(Device::kCpu, blocks); });
    retrying([&] {
      compactInputs(Device::kCpu, {.compact_to_batch = dups.compact_to_batch,
                                   .input_ids = ids,
                                   .compact_input_ids = compact});
    });
    retrying([&] { uncompactOutputs(Device::kCpu, {dups.batch_to_compact, compact, restored}); });
    EXPECT_THAT(toVector<int32_t>(blocks.owners), ElementsAre(0, 0, 0, 1, 0, 0));
    EXPECT_EQ(toVector<int32_t>(restored), toVector<int32_t>(ids));
  });
}

}  // namespace
}  // namespace tokendraw::test
