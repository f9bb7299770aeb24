// Continues prompts with GPT-2. The decode loop is in decode.cpp, and with drafts in speculate.cpp.

#include <algorithm>
#include <chrono>
#include <iomanip>
#include <iostream>
#include <optional>

#include "generate/decode.h"
#include "generate/options.h"
#include "generate/report.h"
#include "generate/requests.h"
#include "generate/speculate.h"

namespace generate {
namespace {

using Clock = std::chrono::steady_clock;

double secondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

int64_t tokensIn(std::span<const Completion> completions) {
  int64_t tokens = 0;
  for (const Completion& completion : completions) tokens += std::ssize(completion.draws);
  return tokens;
}

double ratio(int64_t part, int64_t whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

void ignoreStep(std::span<const Completion> /*so_far*/) {}

std::unique_ptr<Drafter> makeDrafter(const Options& options, const gpt2::Model& model) {
  if (options.draft.empty()) return nullptr;
  if (options.draft == kLookup) return makeLookupDrafter();
  return makeModelDrafter(gpt2::findModel(options.draft), model, options.rejection);
}

/// The first calls load kernels and touch memory, which would count against whichever ran first.
void warmUp(gpt2::Model& model, Drafter& drafter, int32_t draft_tokens) {
  const tokendraw::Request request{.prompt = {model.config().bos_id}, .max_new_tokens = 2};
  speculate(model, drafter, draft_tokens, {&request, 1}, ignoreStep);
  decode(model, {&request, 1}, ignoreStep);
}

void printAcceptance(std::span<const Completion> completions) {
  int64_t calls = 0;
  int64_t tested = 0;
  int64_t accepted = 0;
  for (const Completion& completion : completions) {
    calls += completion.target_calls;
    tested += completion.drafts_tested;
    accepted += completion.drafts_accepted;
  }
  std::cerr << "Accepted " << accepted << " of " << tested << " drafts tested ("
            << 100 * ratio(accepted, tested) << "%), " << ratio(tokensIn(completions), calls)
            << " tokens per request and target call\n";
}

/// Decodes the same requests without drafts. Rates are compared, as rejection sampling may give
/// texts of other lengths.
void printSpeedUp(gpt2::Model& model, std::vector<tokendraw::Request> requests,
                  std::span<const Completion> drafted, double drafted_rate) {
  for (size_t i = 0; i < requests.size(); ++i) requests[i].seed = drafted[i].seed;
  const Clock::time_point start = Clock::now();
  const int64_t tokens = tokensIn(decode(model, requests, ignoreStep));
  if (tokens == 0) return;
  const double rate = static_cast<double>(tokens) / secondsSince(start);
  std::cerr << "Speed-up " << drafted_rate / rate << " over plain decoding (" << rate
            << " tokens per second)\n";
}

int run(const Options& options) {
  const std::filesystem::path folder = gpt2::findModel(options.model);
  const Clock::time_point loading = Clock::now();
  const gpt2::Config config = gpt2::readConfig(folder / gpt2::kConfigFile);
  const gpt2::Tokenizer tokenizer(folder / gpt2::kTokenizerFile);
  const std::vector<tokendraw::Request> requests = makeRequests(options, config, tokenizer);
  gpt2::Model model(
      folder, options.device, static_cast<int32_t>(requests.size()),
      lengthNeeded(requests, options.draft.empty() ? 0 : options.draft_tokens, config));
  const std::unique_ptr<Drafter> drafter = makeDrafter(options, model);
  if (options.compare && drafter) warmUp(model, *drafter, options.draft_tokens);
  std::cerr << std::fixed << std::setprecision(2) << "Loaded " << options.model << " on "
            << (options.device == tokendraw::Device::kCuda ? "cuda" : "cpu") << " in "
            << secondsSince(loading) << " s\n";

  Report report(options, requests, tokenizer);
  const Clock::time_point decoding = Clock::now();
  std::optional<double> first_step_seconds;
  const AfterStep after_step = [&](std::span<const Completion> so_far) {
    if (!first_step_seconds) first_step_seconds = secondsSince(decoding);
    report.afterStep(so_far);
  };
  const std::vector<Completion> completions =
      drafter ? speculate(model, *drafter, options.draft_tokens, requests, after_step)
              : decode(model, requests, after_step);
  const double seconds = secondsSince(decoding);
  report.finish(completions);

  const int64_t tokens = tokensIn(completions);
  const double rate = static_cast<double>(tokens) / seconds;
  std::cerr << tokens << " tokens in " << seconds << " s (" << rate
            << " per second), the first after " << first_step_seconds.value_or(0) << " s\n";
  if (drafter) printAcceptance(completions);
  if (options.compare) printSpeedUp(model, requests, completions, rate);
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
