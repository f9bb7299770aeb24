// Continues prompts with GPT-2. The decode loop is in decode.cpp, and with drafts in speculate.cpp.

#include <algorithm>
#include <chrono>
#include <iomanip>
#include <iostream>
#include <optional>
#include <stdexcept>

#include "generate/decode.h"
#include "generate/options.h"
#include "generate/ranks.h"
#include "generate/report.h"
#include "generate/requests.h"
#include "generate/speculate.h"

namespace generate {
namespace {

constexpr bool kHasMpi = GENERATE_MPI;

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
void warmUp(Target& target, std::vector<tokendraw::Request> requests, Drafter* drafter,
            int32_t draft_tokens) {
  for (tokendraw::Request& request : requests) {
    request.max_new_tokens = std::min(request.max_new_tokens, 2);
  }
  decode(target, requests, ignoreStep);
  if (drafter == nullptr) return;
  // The real prompts would stay in the drafter's cache.
  const tokendraw::Request request{.prompt = {target.model().config().bos_id}, .max_new_tokens = 2};
  speculate(target, *drafter, draft_tokens, {&request, 1}, ignoreStep);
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
void printSpeedUp(Target& target, std::vector<tokendraw::Request> requests,
                  std::span<const Completion> drafted, double drafted_rate) {
  for (size_t i = 0; i < requests.size(); ++i) requests[i].seed = drafted[i].seed;
  const Clock::time_point start = Clock::now();
  const int64_t tokens = tokensIn(decode(target, requests, ignoreStep));
  if (tokens == 0) return;
  const double rate = static_cast<double>(tokens) / secondsSince(start);
  std::cerr << "Speed-up " << drafted_rate / rate << " over plain decoding (" << rate
            << " tokens per second)\n";
}

int run(const Options& options, tokendraw::Collective* collective) {
  const std::filesystem::path folder = gpt2::findModel(options.model);
  const Clock::time_point loading = Clock::now();
  const gpt2::Config config = gpt2::readConfig(folder / gpt2::kConfigFile);
  const gpt2::Tokenizer tokenizer(folder / gpt2::kTokenizerFile);
  const std::vector<tokendraw::Request> requests = makeRequests(options, config, tokenizer);
  Target target(folder, options, requests, collective);
  const std::unique_ptr<Drafter> drafter = makeDrafter(options, target.model());
  if (options.warm_up || options.compare) {
    warmUp(target, requests, drafter.get(), options.draft_tokens);
  }
  std::cerr << std::fixed << std::setprecision(2) << "Loaded " << options.model << " on "
            << (options.device == tokendraw::Device::kCuda ? "cuda" : "cpu") << " in "
            << secondsSince(loading) << " s\n";
  if (collective != nullptr) {
    std::cerr << "The LM head is split over " << collective->ranks() << " ranks\n";
  }

  Report report(options, requests, tokenizer);
  const Clock::time_point decoding = Clock::now();
  const int64_t fed_before = target.model().tokensFed();
  std::optional<double> first_step_seconds;
  int64_t first_step_fed = 0;
  const AfterStep after_step = [&](std::span<const Completion> so_far) {
    if (!first_step_seconds) {
      first_step_seconds = secondsSince(decoding);
      first_step_fed = target.model().tokensFed() - fed_before;
    }
    report.afterStep(so_far);
  };
  const std::vector<Completion> completions =
      drafter ? speculate(target, *drafter, options.draft_tokens, requests, after_step)
              : decode(target, requests, after_step);
  const double seconds = secondsSince(decoding);
  report.finish(completions);

  const int64_t tokens = tokensIn(completions);
  const double rate = static_cast<double>(tokens) / seconds;
  std::cerr << tokens << " tokens in " << seconds << " s (" << rate
            << " per second), the first after " << 1000 * first_step_seconds.value_or(0)
            << " ms and a prefill of " << first_step_fed << " tokens\n";
  if (drafter) printAcceptance(completions);
  if (options.compare) printSpeedUp(target, requests, completions, rate);
  return std::ranges::any_of(completions, &Completion::failed) ? 1 : 0;
}

int start(std::span<char*> arguments, tokendraw::Collective* collective) {
  const auto parsed = parseOptions(arguments);
  if (const int* exit_code = std::get_if<int>(&parsed)) return *exit_code;
  const auto& options = std::get<Options>(parsed);
  if (options.ranks == 1 || collective != nullptr) return run(options, collective);

  if constexpr (kHasMpi) {
    // Downloads, or fails to, while there is still one process.
    gpt2::findModel(options.model);
    if (!options.draft.empty() && options.draft != kLookup) gpt2::findModel(options.draft);
    launchRanks(options.ranks, arguments);
  }
  throw std::runtime_error("--ranks: this program was built without MPI");
}

}  // namespace
}  // namespace generate

int main(int argc, char** argv) try {
  const std::span arguments(argv, argc);
  if constexpr (generate::kHasMpi) {
    if (generate::isRank(arguments)) return generate::runAsRank(arguments, generate::start);
  }
  return generate::start(arguments, nullptr);
} catch (const std::exception& error) {
  std::cerr << "generate: " << error.what() << '\n';
  return 1;
}
