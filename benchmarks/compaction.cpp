// Times the compaction calls. On the GPU each call of a graph has tensors of its own.
#include "tokendraw/compaction.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <print>
#include <random>

#include "tokendraw/memory.h"

#if TOKENDRAW_CUDA
#include "graph_timing.h"
#endif

namespace {

using namespace tokendraw;
using Ids = std::vector<int32_t>;
using Call = std::function<void()>;

class Bench {
 public:
  Bench(Device chosen, std::string filter)
      : device(chosen), filter_(std::move(filter)), allocator_(placeOf(device)) {
#if TOKENDRAW_CUDA
    if (device == Device::kCuda) stream = bench::stream();
#endif
  }

  /// Zeros, `offset` elements past an aligned address. They live until the end of the cell.
  Tensor make(DataType type, const Shape& shape, int64_t offset = 0) {
    const Shape room{shape.elements() + offset};
    return buffers_.emplace_back(allocator_, type, room, stream, true).tensor().view(shape, offset);
  }
  Tensor ints(const Shape& shape) { return make(DataType::kInt32, shape); }
  Tensor bytes(size_t count) { return make(DataType::kUint8, {static_cast<int64_t>(count)}); }
  Tensor put(const Ids& ids, const Shape& shape, int64_t offset = 0) {
    const Tensor tensor = make(DataType::kInt32, shape, offset);
    copy(tensor, Tensor::of(ids), stream);
    return tensor;
  }

  /// Prints the time of the calls that `prepare` makes.
  void cell(const std::string& name, const std::function<Call()>& prepare) {
    if (!name.contains(filter_)) return;
    std::vector<Call> calls(device == Device::kCuda ? 8 : 1);
    std::ranges::generate(calls, prepare);
    std::println("{:<66}{:10.1f}", name, seconds(calls) * 1e6);
    buffers_.clear();
  }

  Device device;
  Stream stream = nullptr;

 private:
  double seconds(const std::vector<Call>& calls) const {
#if TOKENDRAW_CUDA
    if (device == Device::kCuda)
      return bench::secondsInGraph(std::ssize(calls), [&](int32_t i) { calls[i](); });
#endif
    std::array<double, 5> times{};
    for (double& time : times) {
      const auto start = std::chrono::steady_clock::now();
      calls[0]();
      time = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    std::ranges::sort(times);
    return times[times.size() / 2];
  }

  std::string filter_;
  Allocator allocator_;
  std::vector<Buffer> buffers_;
};

/// Each row's class, with `copies` rows in each: side by side, or in random order.
Ids classesOf(int32_t rows, int32_t copies, bool shuffled) {
  Ids classes(rows);
  for (int32_t row = 0; row < rows; ++row) classes[row] = row / copies;
  if (shuffled) std::ranges::shuffle(classes, std::mt19937(1));
  return classes;
}

std::string describe(int32_t rows, int32_t width, int32_t copies, int32_t offset) {
  return std::to_string(rows) + " x " + std::to_string(width) + ", " + std::to_string(copies) +
         " of each" + (offset != 0 ? ", unaligned" : "");
}

/// The first half is common to all rows.
void timeSearches(Bench& b, int32_t rows, int32_t width, int32_t copies, int32_t offset = 0) {
  constexpr int32_t kBlockSize = 16;
  Ids ids;
  for (const int32_t own : classesOf(rows, copies, true)) {
    std::minstd_rand common(1);
    std::minstd_rand rest(own + 2);
    for (int32_t i = 0; i < width; ++i)
      ids.push_back((i < width / 2 ? common() : rest()) % 151'936);
  }
  const std::string shape = describe(rows, width, copies, offset);
  b.cell("duplicates, " + shape, [&]() -> Call {
    const ContextDupsArgs args{.input_ids = b.put(ids, {rows, width}, offset),
                               .first_row = b.ints({rows}),
                               .batch_to_compact = b.ints({rows}),
                               .compact_to_batch = b.ints({rows}),
                               .size = b.ints({1}),
                               .error = b.ints({1}),
                               .scratch = b.bytes(contextDupsScratchBytes(rows))};
    findContextDups(b.device, args, b.stream);
    if (toVector<int32_t>(args.size, b.stream)[0] != (rows + copies - 1) / copies)
      throw std::runtime_error("wrong number of distinct rows for " + shape);
    return [&b, args] { findContextDups(b.device, args, b.stream); };
  });
  b.cell("shared blocks, " + shape, [&]() -> Call {
    const int32_t blocks = (width + kBlockSize - 1) / kBlockSize;
    const SharedBlocksArgs args{.input_ids = b.put(ids, {rows, width}, offset),
                                .block_size = kBlockSize,
                                .owners = b.ints({rows, blocks}),
                                .error = b.ints({1}),
                                .scratch = b.bytes(sharedBlocksScratchBytes(rows, blocks))};
    return [&b, args] { findSharedBlocks(b.device, args, b.stream); };
  });
}

/// fp16, 8 heads of 128, and room for twice the positions.
void timeCaches(Bench& b, int32_t rows, int32_t length, int32_t copies, bool shuffled,
                int32_t offset = 0) {
  const std::string order = shuffled ? ", shuffled" : "";
  b.cell("uncompact caches, " + describe(rows, length, copies, offset) + order, [&]() -> Call {
    const int32_t compact = (rows + copies - 1) / copies;
    const auto halves = [&](const Shape& shape) { return b.make(DataType::kFp16, shape, offset); };
    const UncompactCachesArgs args{
        .batch_to_compact = b.put(classesOf(rows, copies, shuffled), {rows}),
        .compact_k = halves({compact, 8, 16, length, 8}),
        .compact_v = halves({compact, 8, length, 128}),
        .k_cache = halves({rows, 8, 16, 2 * length, 8}),
        .v_cache = halves({rows, 8, 2 * length, 128}),
        .error = b.ints({1})};
    return [&b, args] { uncompactCaches(b.device, args, b.stream); };
  });
}

/// fp16.
void timeOutputs(Bench& b, int32_t rows, int32_t stride, int32_t copies) {
  b.cell("uncompact outputs, " + describe(rows, stride, copies, 0), [&]() -> Call {
    const UncompactOutputsArgs args{b.put(classesOf(rows, copies, true), {rows}),
                                    b.make(DataType::kFp16, {rows / copies, stride}),
                                    b.make(DataType::kFp16, {rows, stride}), b.ints({1})};
    return [&b, args] { uncompactOutputs(b.device, args, b.stream); };
  });
}

int run(int argc, char** argv) {
  bool on_cpu = !cudaAvailable();
  std::string filter;
  CLI::App app("Times shared-context compaction, on the GPU if there is one.");
  app.add_flag("--cpu", on_cpu);
  app.add_option("--filter", filter, "Only the lines that have this text");
  CLI11_PARSE(app, argc, argv);

  Bench b(on_cpu ? Device::kCpu : Device::kCuda, filter);
  std::println("Microseconds per call on the {}", on_cpu ? "CPU" : "GPU");
  timeSearches(b, 128, 2048, 8);
  for (const int32_t copies : {8, 1024, 1}) timeSearches(b, 1024, 4096, copies);
  timeSearches(b, 1001, 4093, 7, 1);
  timeSearches(b, 16, 131'072, 8);
  timeSearches(b, 16'384, 64, 8);
  timeCaches(b, 128, 1024, 8, false);
  for (const int32_t copies : {8, 128, 1}) timeCaches(b, 128, 1024, copies, true);
  timeCaches(b, 125, 1021, 5, true);
  timeCaches(b, 128, 1024, 8, true, 1);
  timeCaches(b, 512, 256, 8, true);
  timeCaches(b, 16, 37, 16, false);
  for (const int32_t stride : {151'936, 50'257}) timeOutputs(b, 128, stride, 8);
  return 0;
}

}  // namespace

int main(int argc, char** argv) try {
  return run(argc, argv);
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
