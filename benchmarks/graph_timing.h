#pragma once

#include <algorithm>
#include <functional>
#include <memory>

#include "cuda_stream.h"
#include "one_read.h"
#include "tokendraw/memory.h"

namespace bench {

template <class Object>
using Owned = std::unique_ptr<Object, cudaError_t (*)(Object*)>;

/// Captures `work` as a graph, and returns what replays it.
inline std::function<void()> captured(cudaStream_t stream, const std::function<void()>& work) {
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  work();
  cudaGraph_t graph = nullptr;
  check(cudaStreamEndCapture(stream, &graph));
  const Owned<CUgraph_st> owner(graph, cudaGraphDestroy);
  cudaGraphExec_t instance = nullptr;
  check(cudaGraphInstantiate(&instance, graph));
  return [stream, replay = std::shared_ptr<CUgraphExec_st>(instance, cudaGraphExecDestroy)] {
    check(cudaGraphLaunch(replay.get(), stream));
  };
}

/// Captures `calls` calls in a graph, and replays it five times with L2 flushed before each. The
/// median counts.
inline double secondsInGraph(int32_t calls, const std::function<void(int32_t)>& call) {
  using namespace tokendraw;
  const auto call_all = [&] {
    for (int32_t i = 0; i < calls; ++i) call(i);
  };
  call_all();
  const auto replay = captured(stream(), call_all);
  const auto mark = [] {
    cudaEvent_t event = nullptr;
    check(cudaEventCreate(&event));
    return Owned<CUevent_st>(event, cudaEventDestroy);
  };
  const auto before = mark();
  const auto after = mark();

  Allocator allocator(Place::kDevice);
  const Buffer larger_than_l2(allocator, DataType::kUint8, {int64_t{256} << 20}, stream(), true);
  replay();
  std::array<float, 5> times{};
  for (float& milliseconds : times) {
    readOnce(larger_than_l2.tensor(), stream());
    check(cudaEventRecord(before.get(), stream()));
    replay();
    check(cudaEventRecord(after.get(), stream()));
    check(cudaEventSynchronize(after.get()));
    check(cudaEventElapsedTime(&milliseconds, before.get(), after.get()));
  }
  std::ranges::sort(times);
  return times[times.size() / 2] * 1e-3 / calls;
}

}  // namespace bench
