// Cells are named device/interface/work/rows/batch; --benchmark_filter picks among them.
#include <benchmark/benchmark.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>
#include <map>
#include <ranges>

#include "cpu.h"
#include "options.h"
#include "tokendraw/tokendraw.h"

namespace {

/// Prints one line for each work, with a time for each batch size and its ratio to the floor.
/// Then it ranks the cells that the CPU peer has too.
class TableReporter final : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& /*context*/) override { return true; }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      const std::vector<std::string> parts = CLI::detail::split(run.run_name.function_name, '/');
      const std::string table = parts[0] + ", " + parts[3] + " rows";
      const Cell cell{parts[4], run.GetAdjustedRealTime()};
      if (!run.report_label.empty())
        GetOutputStream() << run.run_name.function_name << run.report_label << "\n";
      if (parts[1] == "floor") floors_[{table, cell.batch}] = cell.microseconds;
      tables_[table][parts[1] + " " + parts[2]].push_back(cell);
      const std::string work = table + parts[2];
      if (parts[1] == "llama.cpp") {
        peer_times_[work] = cell.microseconds;
      } else {
        own_times_.insert({work, {run.run_name.function_name, cell.microseconds}});
      }
    }
  }

  void Finalize() override {
    std::ostream& out = GetOutputStream();
    for (const auto& [title, lines] : tables_) {
      out << title << ": batch=microseconds (times the floor)\n";
      for (const auto& [label, cells] : lines) {
        std::print(out, "  {:<26}", label);
        for (const Cell& cell : cells) {
          std::print(out, "  {}={:.1f}", cell.batch, cell.microseconds);
          const auto floor = floors_.find({title, cell.batch});
          if (floor == floors_.end()) continue;
          std::print(out, " ({:.2f})", cell.microseconds / floor->second);
        }
        out << "\n";
      }
    }
    if (!peer_times_.empty()) rankAgainstPeer(out);
  }

 private:
  static constexpr size_t kWorstShown = 5;

  void rankAgainstPeer(std::ostream& out) const {
    std::multimap<double, std::string> gains;
    for (const auto& [cell, own] : own_times_) {
      if (const auto peer = peer_times_.find(cell); peer != peer_times_.end())
        gains.emplace(peer->second / own.second, own.first);
    }
    out << gains.size()
        << " cells against llama.cpp: " << std::distance(gains.begin(), gains.lower_bound(1))
        << " slower, " << std::distance(gains.lower_bound(2), gains.end())
        << " at least twice as fast. The least speed-ups:\n";
    for (const auto& [gain, name] : gains | std::views::take(kWorstShown))
      std::println(out, "  {:.2f} {}", gain, name);
  }

  struct Cell {
    std::string batch;
    double microseconds;
  };

  std::map<std::string, std::map<std::string, std::vector<Cell>>> tables_;
  std::map<std::pair<std::string, std::string>, double> floors_;
  // By rows and work.
  std::map<std::string, double> peer_times_;
  std::multimap<std::string, std::pair<std::string, double>> own_times_;
};

int run(int argc, char** argv) {
  using tokendraw::DataType;
  benchmark::Initialize(&argc, argv);
  bench::Options options;
  const CLI::CheckedTransformer types(std::map<std::string, DataType>{
      {"fp32", DataType::kFp32}, {"fp16", DataType::kFp16}, {"bf16", DataType::kBf16}});
  CLI::App app("Times tokendraw. Google Benchmark's flags work too.");
  app.add_option("--vocab-size", options.vocab_size)
      ->check(CLI::Range(1, tokendraw::kMaxVocabSize));
  app.add_option("--gpu-type", options.gpu_type)->transform(types);
  app.add_option("--cpu-type", options.cpu_type)->transform(types);
  app.add_option("--batches", options.batches, "On the GPU")
      ->delimiter(',')
      ->check(CLI::PositiveNumber);
  app.add_option("--recorded", options.recorded, "A file from record_logits")
      ->check(CLI::ExistingFile);
  app.add_flag("--sweep", options.sweep, "Adds awkward rows and extreme settings");
  app.add_option("--seconds", options.seconds, "For each CPU cell")->check(CLI::PositiveNumber);
  CLI11_PARSE(app, argc, argv);

  bench::registerCpu(options);
#ifdef TOKENDRAW_LLAMA_CPP
  bench::registerLlamaCpp(options);
#endif
#if TOKENDRAW_CUDA
  if (tokendraw::cudaAvailable()) {
    bench::registerGpu(options);
    bench::registerHostCosts(options);
  }
#endif
  TableReporter reporter;
  return benchmark::RunSpecifiedBenchmarks(&reporter) > 0 ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << "\n";
    return 1;
  }
}
