// Microseconds per call: a graph of calls, each on its own logits and state, with L2 flushed before
// each replay. The median of five replays counts.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <functional>

#include "calls.h"
#include "graph_timing.h"
#include "kernels/draw/cuda/timeline.h"
#include "rows.h"

namespace bench {
namespace {

using namespace tokendraw;

constexpr int32_t kPoolRows = 256;

int32_t callsPerGraph(int32_t batch) { return std::clamp(2048 / batch, 8, 32); }

/// Logits for each call of a graph, taken from a pool in turn.
class CallLogits {
 public:
  CallLogits(const Rows& rows, int32_t batch) : allocator_(Place::kDevice) {
    const Buffer pool = clone(rows.tensor(), allocator_, stream());
    int32_t next = 0;
    for (int32_t call = 0; call < callsPerGraph(batch); ++call) {
      const Tensor& logits =
          buffers_.emplace_back(allocator_, rows.type, Shape{batch, rows.vocab_size}, stream())
              .tensor();
      for (int32_t row = 0; row < batch;) {
        const int32_t count = std::min(batch - row, rows.count - next);
        copy(logits.slice(row, count), pool.tensor().slice(next, count), stream());
        row += count;
        next = (next + count) % rows.count;
      }
    }
  }

  int32_t calls() const { return static_cast<int32_t>(buffers_.size()); }
  const Tensor& operator[](int32_t call) const { return buffers_[call].tensor(); }

 private:
  Allocator allocator_;
  std::vector<Buffer> buffers_;
};

void registerCell(const std::string& name, const std::string& kind, int32_t batch, int32_t rows,
                  const Options& options, const std::function<double(const CallLogits&)>& measure) {
  const auto time = [=](benchmark::State& state) {
    const CallLogits logits(rowsOf(kind, options.gpu_type, kPoolRows, options), rows);
    for ([[maybe_unused]] auto iteration : state) state.SetIterationTime(measure(logits));
    state.SetLabel(kernels::cuda::takeTimelines());
  };
  benchmark::RegisterBenchmark(("gpu/" + name + "/" + kind + "/" + std::to_string(batch)).c_str(),
                               time)
      ->Unit(benchmark::kMicrosecond)
      ->UseManualTime()
      ->Iterations(1);
}

double measureFloor(const CallLogits& logits) {
  return secondsInGraph(logits.calls(), [&](int32_t call) { readOnce(logits[call], stream()); });
}

double measureCalls(const std::string& interface, const Workload& workload,
                    const CallLogits& logits) {
  const Shape& shape = logits[0].shape();
  const auto calls =
      makeCalls(interface, workload,
                {Device::kCuda, stream(),
                 static_cast<int32_t>(shape[0]) / rowsPerRequest(interface, workload),
                 static_cast<int32_t>(shape[1]), logits.calls()});
  const double seconds =
      secondsInGraph(logits.calls(), [&](int32_t call) { calls->run(call, logits[call]); });
  calls->requireDrawn();
  return seconds;
}

}  // namespace

void registerGpu(const Options& options) {
  // The pool keeps its memory between cells, which makes their set-up quicker.
  cudaMemPool_t pool = nullptr;
  uint64_t keep_all = UINT64_MAX;
  check(cudaDeviceGetDefaultMemPool(&pool, 0));
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_all));

  for (const std::string& kind : rowKinds(options)) {
    for (const int32_t batch : options.batches) {
      registerCell("floor/one_read", kind, batch, batch, options, measureFloor);
      for (const Workload& workload : workloads(options.sweep)) {
        for (const std::string& interface : workload.interfaces) {
          registerCell(
              interface + "/" + workload.name, kind, batch,
              batch * rowsPerRequest(interface, workload), options,
              [&](const CallLogits& logits) { return measureCalls(interface, workload, logits); });
        }
      }
    }
  }
}

}  // namespace bench
