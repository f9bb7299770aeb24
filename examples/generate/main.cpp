// Continues prompts with GPT-2. The decode loop is in decode.cpp.

#include <algorithm>
#include <chrono>
#include <iomanip>
#include <iostream>
#include <optional>

#include "generate/decode.h"
#include "generate/options.h"
#include "generate/report.h"
#include "generate/requests.h"

namespace generate {
namespace {

using Clock = std::chrono::steady_clock;

double secondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

int run(const Options& options) {
  const std::filesystem::path folder = gpt2::findModel(options.model);
  const Clock::time_point loading = Clock::now();
  const gpt2::Config config = gpt2::readConfig(folder / gpt2::kConfigFile);
  const gpt2::Tokenizer tokenizer(folder / gpt2::kTokenizerFile);
  const std::vector<tokendraw::Request> requests = makeRequests(options, config, tokenizer);
  gpt2::Model model(folder, options.device, static_cast<int32_t>(requests.size()),
                    lengthNeeded(requests, config));
  std::cerr << std::fixed << std::setprecision(2) << "Loaded " << options.model << " on "
            << (options.device == tokendraw::Device::kCuda ? "cuda" : "cpu") << " in "
            << secondsSince(loading) << " s\n";

  Report report(options, requests, tokenizer);
  const Clock::time_point decoding = Clock::now();
  std::optional<double> first_step_seconds;
  const std::vector<Completion> completions =
      decode(model, requests, [&](std::span<const Completion> so_far) {
        if (!first_step_seconds) first_step_seconds = secondsSince(decoding);
        report.afterStep(so_far);
      });
  const double seconds = secondsSince(decoding);
  report.finish(completions);

  size_t tokens = 0;
  for (const Completion& completion : completions) tokens += completion.draws.size();
  std::cerr << tokens << " tokens in " << seconds << " s (" << static_cast<double>(tokens) / seconds
            << " per second), the first after " << first_step_seconds.value_or(0) << " s\n";
  return std::ranges::any_of(completions, &Completion::failed) ? 1 : 0;
}

}  // namespace
}  // namespace generate

int main(int argc, char** argv) try {
  const auto parsed = generate::parseOptions(argc, argv);
  if (const int* exit_code = std::get_if<int>(&parsed)) return *exit_code;
  return generate::run(std::get<generate::Options>(parsed));
} catch (const std::exception& error) {
  std::cerr << "generate: " << error.what() << '\n';
  return 1;
}
