#pragma once

#include <span>
#include <string>
#include <variant>
#include <vector>

#include "gpt2/hub.h"
#include "tokendraw/device.h"
#include "tokendraw/request.h"

namespace generate {

/// The value of --draft that names no model.
inline constexpr const char* kLookup = "lookup";

struct Options {
  std::vector<std::string> prompts;
  std::string model = gpt2::kDefaultModel;
  tokendraw::Device device = tokendraw::Device::kCpu;
  bool json = false;
  int32_t samples = 1;
  int32_t n_best = tokendraw::kMaxBeamWidth;

  bool compaction = true;
  int32_t ranks = 1;
  bool warm_up = false;

  std::string draft;  ///< A model, `kLookup`, or empty for plain decoding.
  int32_t draft_tokens = 4;
  bool rejection = false;
  bool compare = false;

  /// What all prompts share, but for the words, which need the model's tokenizer.
  tokendraw::Request request = {.max_new_tokens = 64};
  std::vector<std::string> bad_words;
  std::vector<std::string> stop_words;

  /// The most drafts per request and round.
  int32_t drafts() const { return draft.empty() ? 0 : draft_tokens; }
};

/// The options, or the exit code once help or an error has been printed.
std::variant<Options, int> parseOptions(std::span<char*> arguments);

}  // namespace generate
