// Cells are named device/interface/work/rows/batch; --benchmark_filter picks among them.
#include <benchmark/benchmark.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iomanip>
#include <iostream>
#include <map>

#include "cpu.h"
#include "options.h"
#include "tokendraw/tokendraw.h"

namespace {

/// Prints one line for each work, with a time for each batch size and its ratio to the floor.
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
    }
  }

  void Finalize() override {
    std::ostream& out = GetOutputStream() << std::fixed;
    for (const auto& [title, lines] : tables_) {
      out << title << ": batch=microseconds (times the floor)\n";
      for (const auto& [label, cells] : lines) {
        out << "  " << std::left << std::setw(26) << label;
        for (const Cell& cell : cells) {
          out << "  " << cell.batch << "=" << std::setprecision(1) << cell.microseconds;
          const auto floor = floors_.find({title, cell.batch});
          if (floor == floors_.end()) continue;
          out << " (" << std::setprecision(2) << cell.microseconds / floor->second << ")";
        }
        out << "\n";
      }
    }
  }

 private:
  struct Cell {
    std::string batch;
    double microseconds;
  };

  std::map<std::string, std::map<std::string, std::vector<Cell>>> tables_;
  std::map<std::pair<std::string, std::string>, double> floors_;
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
