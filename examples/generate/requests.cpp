#include "generate/requests.h"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "gpt2/decoder_config.h"

namespace generate {
namespace {

using Tokens = std::vector<int32_t>;

Tokens encode(const gpt2::Tokenizer& tokenizer, const std::string& text, const std::string& name) {
  try {
    return tokenizer.encode(text);
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(name + ": " + error.what());
  }
}

// A word has other tokens after a space than at the start of a line, and the user means both.
std::vector<Tokens> encodeWords(const gpt2::Tokenizer& tokenizer,
                                const std::vector<std::string>& words, const std::string& flag) {
  std::vector<Tokens> spellings;
  for (const std::string& word : words) {
    if (word.empty()) throw std::invalid_argument(flag + ": a word is empty");
    spellings.push_back(encode(tokenizer, word, flag));
    if (!word.starts_with(' ')) spellings.push_back(encode(tokenizer, " " + word, flag));
  }
  return spellings;
}

}  // namespace

std::vector<tokendraw::Request> makeRequests(const Options& options, const gpt2::Config& config,
                                             const gpt2::Tokenizer& tokenizer) {
  tokendraw::Request request = options.request;
  request.bad_words = encodeWords(tokenizer, options.bad_words, "--bad-words");
  request.stop_words = encodeWords(tokenizer, options.stop_words, "--stop-words");
  if (request.end_ids.empty()) request.end_ids = {config.eos_id};

  std::vector<tokendraw::Request> requests;
  for (const std::string& prompt : options.prompts) {
    const std::string name = "prompt " + std::to_string(requests.size() / options.samples + 1);
    request.prompt = prompt.empty() ? Tokens{config.bos_id} : encode(tokenizer, prompt, name);
    if (std::ssize(request.prompt) >= config.context_length) {
      throw std::invalid_argument(name + " is too long: its " +
                                  std::to_string(request.prompt.size()) +
                                  " tokens leave no room in the model's context of " +
                                  std::to_string(config.context_length));
    }
    for (int32_t sample = 0; sample < options.samples; ++sample) {
      if (options.request.seed) request.seed = gpt2::seedOfSample(*options.request.seed, sample);
      requests.push_back(request);
    }
  }
  return requests;
}

int32_t lengthNeeded(std::span<const tokendraw::Request> requests, int32_t drafts,
                     const gpt2::Config& config) {
  int64_t length = 0;
  for (const tokendraw::Request& request : requests) {
    length = std::max(length, std::ssize(request.prompt) + std::max(request.max_new_tokens, 1));
  }
  return static_cast<int32_t>(std::min<int64_t>(length + drafts, config.context_length));
}

}  // namespace generate
