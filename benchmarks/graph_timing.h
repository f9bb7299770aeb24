#pragma once

#include <algorithm>
#include <functional>

#include "cuda_stream.h"
#include "one_read.h"
#include "tokendraw/memory.h"

namespace bench {

template <class Object>
using Owned = std::unique_ptr<Object, cudaError_t (*)(Object*)>;

/// Captures `calls` calls in a graph, and replays it five times with L2 flushed before each. The
/// median counts.
inline double secondsInGraph(int32_t calls, const std::function<void(int32_t)>& call) {
  using namespace tokendraw;
  const auto call_all = [&] {
    for (int32_t i = 0; i < calls; ++i) call(i);
  };
  call_all();
  check(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeGlobal));
  call_all();
  cudaGraph_t captured = nullptr;
  check(cudaStreamEndCapture(stream(), &captured));
  const Owned<CUgraph_st> graph(captured, cudaGraphDestroy);
  cudaGraphExec_t built = nullptr;
  check(cudaGraphInstantiate(&built, captured));
  const Owned<CUgraphExec_st> replay(built, cudaGraphExecDestroy);
  const auto mark = [] {
    cudaEvent_t event = nullptr;
    check(cudaEventCreate(&event));
    return Owned<CUevent_st>(event, cudaEventDestroy);
  };
  const auto before = mark();
  const auto after = mark();

  Allocator allocator(Place::kDevice);
  const Buffer larger_than_l2(allocator, DataType::kUint8, {int64_t{256} << 20}, stream(), true);
  check(cudaGraphLaunch(built, stream()));
  std::array<float, 5> times{};
  for (float& milliseconds : times) {
    readOnce(larger_than_l2.tensor(), stream());
    check(cudaEventRecord(before.get(), stream()));
    check(cudaGraphLaunch(built, stream()));
    check(cudaEventRecord(after.get(), stream()));
    check(cudaEventSynchronize(after.get()));
    check(cudaEventElapsedTime(&milliseconds, before.get(), after.get()));
  }
  std::ranges::sort(times);
  return times[times.size() / 2] * 1e-3 / calls;
}

}  // namespace bench
