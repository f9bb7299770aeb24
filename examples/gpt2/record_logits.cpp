// Writes real GPT-2 logits for the benchmark: rows of vocab_size little-endian fp32, no header.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <fstream>
#include <iostream>
#include <vector>

#include "gpt2/decoder_config.h"
#include "gpt2/file.h"
#include "gpt2/hub.h"
#include "gpt2/tokenizer.h"
#include "tokendraw/sample.h"

namespace {

using tokendraw::Tensor;

constexpr std::array kPrompts{
    "Once upon a time",
    "The central bank said on Tuesday that",
    "To make a good tomato soup, first",
    "def fibonacci(n):\n    if n",
    "\"Where were you last night?\" she asked.",
    "In mathematics, a prime number is",
    "I bought this phone 3 weeks ago and",
    "The home side won 2-1 after",
};
constexpr int32_t kSequences = kPrompts.size();
constexpr int32_t kStepsPerContinuation = 32;

std::vector<gpt2::Run> promptRuns(const gpt2::Tokenizer& tokenizer) {
  std::vector<gpt2::Run> runs(kSequences);
  for (int32_t i = 0; i < kSequences; ++i) runs[i] = {i, 0, tokenizer.encode(kPrompts[i])};
  return runs;
}

void record(const std::filesystem::path& folder, int64_t rows, const std::string& path) {
  const gpt2::Tokenizer tokenizer(folder / gpt2::kTokenizerFile);
  gpt2::Model model(folder, tokendraw::Device::kCpu, kSequences,
                    gpt2::readConfig(folder / gpt2::kConfigFile).context_length);
  tokendraw::LmHead head(gpt2::headConfigFor(model));
  const int32_t vocab_size = model.config().vocab_size;
  std::ofstream file(path, std::ios::binary);

  std::vector<gpt2::Run> runs;
  for (int64_t written = 0; file && written < rows;) {
    if (written / kSequences % kStepsPerContinuation == 0) runs = promptRuns(tokenizer);
    const Tensor logits = head.logits(model.forward(runs));
    for (int32_t i = 0; i < kSequences && written < rows; ++i, ++written) {
      const Tensor row = logits.slice(i, 1).view({1, vocab_size});
      file.write(static_cast<const char*>(row.raw()), static_cast<std::streamsize>(row.bytes()));
      std::vector<int32_t> token(1);
      tokendraw::sample(row,
                        {.top_p = 0.95F, .seed = static_cast<uint64_t>(written), .position = 0},
                        {.tokens = Tensor::of(token)});
      runs[i] = runs[i].followedBy(token[0]);
    }
  }
  if (!file.flush()) gpt2::throwErrno(path);
  std::cerr << "Wrote " << rows << " rows of " << vocab_size << " logits to " << path << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  std::string path;
  std::string model = gpt2::kDefaultModel;
  int32_t rows = 256;
  CLI::App app("Records the logits of sampled GPT-2 continuations, as raw fp32 rows.");
  app.option_defaults()->always_capture_default();
  app.add_option("file", path, "Where to write")->required();
  app.add_option("--rows", rows, "How many rows")->check(CLI::Range(1, INT32_MAX));
  app.add_option("--model", model, "A Hugging Face name or a folder");
  CLI11_PARSE(app, argc, argv);
  record(gpt2::findModel(model), rows, path);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "record_logits: " << error.what() << '\n';
  return 1;
}
