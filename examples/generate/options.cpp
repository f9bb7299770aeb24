#include "generate/options.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>
#include <string_view>

#include "gpt2/model_flags.h"
#include "tokendraw/shard.h"
#include "tokendraw/speculation.h"

namespace generate {
namespace {

constexpr int32_t kMaxSamples = 1024;

// CLI11's own conversion would take -1 for a seed, and 010 for eight.
template <class Number>
Number parseNumber(const std::string& flag, std::string_view text) {
  const char* first = text.data() + (text.starts_with('+') ? 1 : 0);
  const char* last = text.data() + text.size();
  Number number = 0;
  const auto [end, error] = std::from_chars(first, last, number);
  if (error != std::errc() || end != last) throw CLI::ConversionError(std::string(text), flag);
  return number;
}

// Each use takes one value, so that a prompt may follow.
template <class Use>
CLI::Option* addRepeatable(CLI::App& app, const std::string& flag, const std::string& help,
                           const Use& use) {
  return app.add_option(flag, help)->take_all()->each(use);
}

void addSamplingFlags(CLI::App& app, Options& options) {
  tokendraw::Request& request = options.request;
  app.option_defaults()->group("Sampling");
  app.add_option("--temperature", request.temperature, "0 is greedy");
  app.add_option("--top-k", request.top_k, "Keep the k best tokens; 0 is off");
  app.add_option("--top-p", request.top_p, "Keep the best tokens up to this mass");
  app.add_option("--min-p", request.min_p, "Keep tokens this likely, relative to the best");
  app.add_option("--seed", "For every prompt; by default each gets a fresh one")
      ->type_name("UINT")
      ->each(
          [&](const std::string& text) { request.seed = parseNumber<uint64_t>("--seed", text); });
  app.add_option("--samples", options.samples, "Texts per prompt, each with a seed of its own")
      ->check(CLI::Range(1, kMaxSamples));
}

void addBeamFlags(CLI::App& app, Options& options) {
  using tokendraw::EarlyStopping;
  static const std::map<std::string, EarlyStopping> modes{{"false", EarlyStopping::kFalse},
                                                          {"true", EarlyStopping::kTrue},
                                                          {"never", EarlyStopping::kNever}};
  tokendraw::Request& request = options.request;
  app.option_defaults()->group("Beam search");
  CLI::Option* width =
      app.add_option("--beam-width", request.beam_width, "Above 1, search in place of sampling")
          ->check(CLI::Range(1, tokendraw::kMaxBeamWidth));
  app.add_option("--length-penalty", request.length_penalty,
                 "A score is the log-probability over the length to this power")
      ->needs(width);
  app.add_option_function<std::string>(
         "--early-stopping",
         [&](const std::string& mode) { request.early_stopping = modes.at(mode); },
         "As in transformers")
      ->check(CLI::IsMember(modes))
      ->default_str("false")
      ->needs(width);
  app.add_option("--diversity-rate", request.diversity_rate,
                 "Favours the children of lower-ranked beams")
      ->needs(width);
  app.add_option("--n-best", options.n_best, "Print at most this many texts per prompt")
      ->check(CLI::Range(1, tokendraw::kMaxBeamWidth))
      ->default_str("all")
      ->needs(width);
}

void addPenaltyFlags(CLI::App& app, Options& options) {
  tokendraw::Request& request = options.request;
  app.option_defaults()->group("Penalties and bans");
  app.add_option("--repetition-penalty", request.repetition_penalty,
                 "Scales the logits of tokens in the prompt or output");
  app.add_option("--presence-penalty", request.presence_penalty,
                 "Subtracted for tokens in the output");
  app.add_option("--frequency-penalty", request.frequency_penalty,
                 "Subtracted for each time a token is in the output");
  app.add_option("--no-repeat-ngram-size", request.no_repeat_ngram_size,
                 "Never repeat this many tokens in a row; 0 is off");
  const auto add_bias = [&](const std::string& text) {
    const size_t sign = text.find('=');
    if (sign == std::string::npos) throw CLI::ValidationError("expected ID=VALUE, got " + text);
    request.logit_bias[parseNumber<int32_t>("--logit-bias", text.substr(0, sign))] =
        parseNumber<float>("--logit-bias", text.substr(sign + 1));
  };
  addRepeatable(app, "--logit-bias", "Add to a token's logit; repeatable", add_bias)
      ->type_name("ID=VALUE");
  addRepeatable(app, "--bad-words", "Ban these tokens, also after a space; repeatable",
                [&](const std::string& text) { options.bad_words.push_back(text); })
      ->type_name("TEXT");
}

void addEndingFlags(CLI::App& app, Options& options) {
  tokendraw::Request& request = options.request;
  app.option_defaults()->group("Ending");
  app.add_option("--max-new-tokens", request.max_new_tokens, "The model's context may end sooner");
  app.add_option("--min-new-tokens", request.min_new_tokens,
                 "End ids and stop words wait for this many");
  addRepeatable(app, "--stop-words", "End on these tokens, also after a space; repeatable",
                [&](const std::string& text) { options.stop_words.push_back(text); })
      ->type_name("TEXT");
  const auto add_end_id = [&](const std::string& text) {
    request.end_ids.push_back(parseNumber<int32_t>("--end-ids", text));
  };
  addRepeatable(app, "--end-ids", "End on these, unprinted; by default the model's eos", add_end_id)
      ->delimiter(',')
      ->type_name("ID,...");
}

void addDraftFlags(CLI::App& app, Options& options) {
  app.option_defaults()->group("Speculation");
  CLI::Option* draft =
      app.add_option("--draft", options.draft,
                     "A smaller model with the same tokenizer, or lookup to draft from the text");
  app.add_option("--draft-tokens", options.draft_tokens, "Drafts per call of the model")
      ->check(CLI::Range(1, tokendraw::kMaxDrafts))
      ->needs(draft);
  const auto choose = [&](const std::string& method) {
    options.rejection = method == "rejection";
    if (options.rejection && options.draft == kLookup) {
      throw CLI::ValidationError("--draft-method", "rejection needs a draft model's logits");
    }
  };
  app.add_option_function<std::string>("--draft-method", choose,
                                       "match keeps the plain text, rejection its distribution")
      ->check(CLI::IsMember({"match", "rejection"}))
      ->default_str("match")
      ->needs(draft);
  app.add_flag("--compare", options.compare, "Also decode plainly, and report the speed-up")
      ->needs(draft);
}

void addRunningFlags(CLI::App& app, Options& options) {
  app.option_defaults()->group("Running");
  app.add_flag_callback(
      "--no-compaction", [&] { options.compaction = false; }, "Prefill each copy of a prompt");
  app.add_option("--ranks", options.ranks, "Split the LM head over this many MPI processes")
      ->check(CLI::Range(1, tokendraw::kMaxRanks));
  app.add_flag("--warm-up", options.warm_up, "Rehearse first, to keep start-up out of the times");
}

void addOutputFlags(CLI::App& app, Options& options) {
  app.option_defaults()->group("Output");
  app.add_flag("--json", options.json, "Print one JSON object per text");
  app.add_flag("--logprobs", options.request.logprobs, "Report each token's log-probability");
  app.add_option("--top-logprobs", options.request.top_logprobs,
                 "Also report this many of the best tokens");
}

// These depend on the flags' values, which CLI11's `excludes` does not look at.
void checkCombinations(const Options& options) {
  const auto refuse = [](bool both, const std::string& one, const std::string& other) {
    if (both) throw CLI::ValidationError(one + " cannot be combined with " + other);
  };
  const bool beams = options.request.beam_width > 1;
  refuse(beams && options.samples > 1, "--beam-width", "--samples");
  refuse(beams && !options.draft.empty(), "--beam-width", "--draft");
  refuse(beams && options.ranks > 1, "--beam-width", "--ranks");
  refuse(options.rejection && options.ranks > 1, "--draft-method rejection", "--ranks");
}

// Prompts are the arguments left over, because a CLI11 positional would take "[a, b]" for a list.
std::vector<std::string> promptsAmong(std::vector<std::string> arguments) {
  const auto end_of_flags = std::ranges::find(arguments, "--");
  for (auto argument = arguments.begin(); argument != end_of_flags; ++argument) {
    const size_t name = argument->find_first_not_of('-');
    if ((name == 1 || name == 2) && std::isalpha(static_cast<uint8_t>((*argument)[name])) != 0) {
      throw CLI::ExtrasError({*argument});
    }
  }
  if (end_of_flags != arguments.end()) arguments.erase(end_of_flags);
  if (arguments.empty()) throw CLI::RequiredError("A prompt");
  return arguments;
}

}  // namespace

std::variant<Options, int> parseOptions(std::span<char*> arguments) {
  Options options;
  CLI::App app("Continues one or more prompts with GPT-2, as one batch.", "generate PROMPT...");
  app.allow_extras();
  app.footer("Prompts that start with a dash go last, after --.");
  app.option_defaults()->always_capture_default();
  gpt2::addModelFlags(app, options.model, options.device);
  addSamplingFlags(app, options);
  addBeamFlags(app, options);
  addPenaltyFlags(app, options);
  addEndingFlags(app, options);
  addDraftFlags(app, options);
  addRunningFlags(app, options);
  addOutputFlags(app, options);
  try {
    app.parse(static_cast<int>(arguments.size()), arguments.data());
    checkCombinations(options);
    options.prompts = promptsAmong(app.remaining());
  } catch (const CLI::ParseError& error) {
    return app.exit(error);
  }
  return options;
}

}  // namespace generate
