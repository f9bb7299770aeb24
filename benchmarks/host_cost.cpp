// What the calls cost the host thread when the back end is CUDA.
#include <benchmark/benchmark.h>

#include <chrono>
#include <functional>

#include "calls.h"
#include "cuda_stream.h"
#include "options.h"

namespace bench {
namespace {

using namespace tokendraw;

constexpr int32_t kBatch = 64;
constexpr int32_t kRounds = 15;

/// Times runs of `kBatch` calls. The stream drains between runs, so that no queue fills up.
void timeRuns(benchmark::State& state, const std::function<void()>& call,
              const std::function<void()>& after_run) {
  const auto run = [&] {
    const auto start = std::chrono::steady_clock::now();
    for (int32_t i = 0; i < kBatch; ++i) call();
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    after_run();
    synchronize(Device::kCuda, stream());
    return elapsed.count() / kBatch;
  };
  run();
  for ([[maybe_unused]] auto iteration : state) state.SetIterationTime(run());
}

void timeEnqueue(benchmark::State& state, const std::string& interface, const Options& options) {
  static_assert((kRounds + 1) * kBatch <= Calls::kMaxCalls);
  Allocator allocator(Place::kDevice);
  const Buffer logits(allocator, options.gpu_type, {kBatch, options.vocab_size}, stream(), true);
  const auto calls = makeCalls(interface, workloads(false).front(),
                               {Device::kCuda, stream(), kBatch, options.vocab_size, 1});
  timeRuns(state, [&] { calls->run(0, logits.tensor()); }, [] {});
}

void timeAdd(benchmark::State& state, const Options& options) {
  DynamicDecodeLayer decoder({.device = Device::kCuda,
                              .vocab_size = options.vocab_size,
                              .max_slots = kBatch,
                              .max_length = 8192,
                              .stream = stream()});
  Request request{.top_k = 50, .repetition_penalty = 1.1F, .end_ids = {0}};
  for (int32_t i = 0; i < 4096; ++i) request.prompt.push_back(i * 37 % options.vocab_size);
  timeRuns(
      state, [&] { decoder.add(request, stream()); },
      [&] {
        for (int32_t slot = 0; slot < kBatch; ++slot) decoder.release({slot}, stream());
      });
}

}  // namespace

void registerHostCosts(const Options& options) {
  const auto add = [](const std::string& name, const auto& time) {
    benchmark::RegisterBenchmark(("host/" + name + "/any/1").c_str(), time)
        ->Unit(benchmark::kMicrosecond)
        ->UseManualTime()
        ->Iterations(kRounds);
  };
  for (const std::string interface : {"sample", "step", "forward", "c_sample", "c_step"}) {
    add(interface + "/enqueue",
        [=](benchmark::State& state) { timeEnqueue(state, interface, options); });
  }
  add("add/prompt_4096", [=](benchmark::State& state) { timeAdd(state, options); });
}

}  // namespace bench
