#pragma once

#include <span>
#include <string>

#include "generate/completion.h"
#include "generate/options.h"
#include "gpt2/tokenizer.h"
#include "gpt2/utf8_stream.h"

namespace generate {

/// Shows results in the form that the options ask for: text or JSON on standard output, and seeds,
/// statuses and tables of log-probabilities on standard error.
class Report {
 public:
  /// The arguments must outlive it.
  Report(const Options& options, std::span<const tokendraw::Request> requests,
         const gpt2::Tokenizer& tokenizer)
      : options_(options), requests_(requests), tokenizer_(tokenizer) {}

  /// Streams the newest tokens, if the output is one plain text.
  void afterStep(std::span<const Completion> completions);

  void finish(std::span<const Completion> completions);

 private:
  bool searches() const { return options_.request.beam_width > 1; }
  bool streams() const;
  bool wantsLogprobs() const;
  std::string nameOf(const Completion& completion) const;
  std::string textOf(const Completion& completion) const;
  std::string jsonOf(const Completion& completion) const;
  void printLogprobs(const Completion& completion) const;

  const Options& options_;
  std::span<const tokendraw::Request> requests_;
  const gpt2::Tokenizer& tokenizer_;
  gpt2::Utf8Stream stream_;
  size_t streamed_ = 0;
  bool prompt_printed_ = false;
};

}  // namespace generate
