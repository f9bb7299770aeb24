#include <cuda_runtime_api.h>

#include "c_rig.h"

namespace tokendraw::test {
namespace {

using CStream = OnGpu;

// A capture records only what is enqueued on its own stream.
TEST_F(CStream, ACapturedStepRunsAtEachReplay) {
  cudaStream_t stream = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  Rig rig(Device::kCuda);
  const CDecoder decoder = create(configFor(Device::kCuda));
  const td_step_inputs inputs = inputsFor(rig, randomRows(1, 1), {0});
  const td_outputs outputs = inC(rig.outputs(1));
  EXPECT_OK(td_synchronize(TD_DEVICE_CUDA, nullptr));

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  EXPECT_OK(td_decoder_step(decoder.get(), &inputs, &outputs, stream));
  ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
  ASSERT_EQ(cudaGraphInstantiate(&replay, graph, 0), cudaSuccess);

  const int32_t slot = add(decoder, defaults(td_request_init), stream);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(cudaGraphLaunch(replay, stream), cudaSuccess);
  EXPECT_EQ(tokensOf(decoder, slot, stream).size(), 3U);
  cudaGraphExecDestroy(replay);
  cudaGraphDestroy(graph);
  cudaStreamDestroy(stream);
}

}  // namespace
}  // namespace tokendraw::test
