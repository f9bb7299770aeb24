#include <cuda_runtime_api.h>

#include "c_rig.h"

namespace tokendraw::test {
namespace {

// A capture records only what is enqueued on its own stream.
class CStream : public OnGpu {
 protected:
  void TearDown() override {
    if (replay_ != nullptr) cudaGraphExecDestroy(replay_);
    if (stream_ != nullptr) cudaStreamDestroy(stream_);
  }

  void capture(const std::function<void()>& work) {
    ASSERT_EQ(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), cudaSuccess);
    EXPECT_OK(td_synchronize(TD_DEVICE_CUDA, nullptr));
    cudaGraph_t graph = nullptr;
    ASSERT_EQ(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal), cudaSuccess);
    work();
    ASSERT_EQ(cudaStreamEndCapture(stream_, &graph), cudaSuccess);
    EXPECT_EQ(cudaGraphInstantiate(&replay_, graph, 0), cudaSuccess);
    cudaGraphDestroy(graph);
  }

  void replay() { EXPECT_EQ(cudaGraphLaunch(replay_, stream_), cudaSuccess); }

  Rig rig_{Device::kCuda};
  cudaStream_t stream_ = nullptr;
  cudaGraphExec_t replay_ = nullptr;
};

TEST_F(CStream, ACapturedStepRunsAtEachReplay) {
  const CDecoder decoder = create(configFor(Device::kCuda));
  const td_step_inputs inputs = inputsFor(rig_, randomRows(1, 1), {0});
  const td_outputs outputs = inC(rig_.outputs(1));
  capture([&] { EXPECT_OK(td_decoder_step(decoder.get(), &inputs, &outputs, stream_)); });

  const int32_t slot = add(decoder, defaults(td_request_init), stream_);
  for (int i = 0; i < 3; ++i) replay();
  EXPECT_EQ(tokensOf(decoder, slot, stream_).size(), 3U);
}

TEST_F(CStream, CapturedCompactionFollowsTheTokensOfEachReplay) {
  const Tensor ids = rig_.put(Ids(6));
  const Tensor restored = rig_.put(Ids(6));
  const Tensor owners = rig_.put(Ids(6));
  const auto room = [&](size_t count) { return rig_.put(Ids(count)).data<int32_t>(); };
  const td_prompts prompts{TD_DEVICE_CUDA, 3, 2, ids.data<int32_t>(), nullptr};
  const td_context_dups_args dups{sizeof dups, prompts, room(3), room(3),
                                  room(3),     room(1), nullptr, {}};
  const td_shared_blocks_args blocks{sizeof blocks,          prompts, 1,
                                     owners.data<int32_t>(), nullptr, {}};
  auto inputs = sized<td_compact_inputs_args>();
  inputs.device = TD_DEVICE_CUDA;
  inputs.batch_size = inputs.compact_size = 3;
  inputs.length = 2;
  inputs.compact_to_batch = dups.compact_to_batch;
  inputs.used_rows = dups.compact_size;
  inputs.input_ids = prompts.input_ids;
  inputs.compact_input_ids = room(6);
  const td_uncompact_outputs_args outputs{
      sizeof outputs,           TD_DEVICE_CUDA, 3,      3, 8, dups.batch_to_compact,
      inputs.compact_input_ids, restored.raw(), nullptr};
  capture([&] {
    EXPECT_OK(td_find_context_dups(&dups, stream_));
    EXPECT_OK(td_compact_inputs(&inputs, stream_));
    EXPECT_OK(td_uncompact_outputs(&outputs, stream_));
    EXPECT_OK(td_find_shared_blocks(&blocks, stream_));
  });

  for (const auto& [tokens, expected] : {std::pair{Ids{1, 2, 1, 3, 1, 2}, Ids{0, 0, 0, 1, 0, 0}},
                                         std::pair{Ids{4, 5, 4, 5, 6, 7}, Ids{0, 0, 0, 0, 2, 2}}}) {
    copy(ids, Tensor::of(tokens), stream_);
    replay();
    EXPECT_EQ(toVector<int32_t>(restored, stream_), tokens);
    EXPECT_EQ(toVector<int32_t>(owners, stream_), expected);
  }
}

}  // namespace
}  // namespace tokendraw::test
