#include "cpu.h"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cwchar>
#include <stdexcept>

#include "calls.h"

namespace bench {
namespace {

constexpr int32_t kRows = 16;
/// A verification may commit all its drafts, and one token more.
constexpr int32_t kCallsPerRow = Calls::kMaxCalls / (kDrafts + 1);

/// The C library's vectorised search, for a NaN that is not there.
RowCall oneRead(const Rows& rows) {
  return [&rows](int32_t index) {
    const tokendraw::Tensor row = rows.tensor().slice(index, 1);
    benchmark::DoNotOptimize(
        std::wmemchr(static_cast<const wchar_t*>(row.raw()), -1, row.bytes() / sizeof(wchar_t)));
  };
}

/// A request that takes several rows gets neighbours from the pool.
RowCall callOf(const std::string& interface, const Workload& workload, const Rows& rows) {
  const int32_t each = rowsPerRequest(interface, workload);
  if (each > rows.count) throw std::runtime_error(workload.name + " needs more rows of logits");
  const std::shared_ptr<Calls> calls = makeCalls(
      interface, workload, {tokendraw::Device::kCpu, nullptr, 1, rows.vocab_size, rows.count});
  return [calls, &rows, each](int32_t row) {
    calls->run(row, rows.tensor().slice(std::min(row, rows.count - each), each));
  };
}

}  // namespace

void registerCpuCell(const std::string& name, const std::string& kind, const Options& options,
                     const std::function<RowCall(const Rows&)>& prepare) {
  const auto time = [=](benchmark::State& state) {
    const Rows& rows = rowsOf(kind, options.cpu_type, kRows, options);
    RowCall call;
    int32_t done = 0;
    for ([[maybe_unused]] auto iteration : state) {
      if (done % (rows.count * (kCallsPerRow - 1)) == 0) {
        state.PauseTiming();
        call = prepare(rows);
        for (int32_t row = 0; row < rows.count; ++row) call(row);
        state.ResumeTiming();
      }
      call(done++ % rows.count);
    }
  };
  benchmark::RegisterBenchmark(("cpu/" + name + "/" + kind + "/1").c_str(), time)
      ->Unit(benchmark::kMicrosecond)
      ->MinTime(options.seconds);
}

void registerCpu(const Options& options) {
  for (const std::string& kind : rowKinds(options)) {
    registerCpuCell("floor/one_read", kind, options, oneRead);
    for (const Workload& workload : workloads(options.sweep)) {
      for (const std::string& interface : workload.interfaces) {
        registerCpuCell(interface + "/" + workload.name, kind, options,
                        [&](const Rows& rows) { return callOf(interface, workload, rows); });
      }
    }
  }
}

}  // namespace bench
