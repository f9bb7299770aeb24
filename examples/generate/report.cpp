#include "generate/report.h"

#include <iostream>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <utility>

namespace generate {
namespace {

using Json = nlohmann::ordered_json;
using tokendraw::Status;

void print(const std::string& text) {
  if (!(std::cout << text << std::flush)) throw std::runtime_error("cannot write the output");
}

template <class Field>
std::vector<Field> column(const Completion& completion, Field Draw::* field) {
  std::vector<Field> values;
  values.reserve(completion.draws.size());
  for (const Draw& draw : completion.draws) values.push_back(draw.*field);
  return values;
}

}  // namespace

// Found by nlohmann-json under this name.
static void to_json(Json& json, const Candidate& candidate) {
  json = {{"id", candidate.id}, {"logprob", candidate.logprob}};
}

void Report::afterStep(std::span<const Completion> completions) {
  if (!streams()) return;
  if (!std::exchange(prompt_printed_, true)) print(options_.prompts.front());
  const Completion& completion = completions.front();
  const size_t shown = completion.draws.size() - (completion.status == Status::kEndId ? 1 : 0);
  for (; streamed_ < shown; ++streamed_) {
    print(stream_.push(tokenizer_.bytesOf(completion.draws[streamed_].token)));
  }
}

void Report::finish(std::span<const Completion> completions) {
  for (size_t i = 0; i < completions.size(); ++i) {
    const Completion& completion = completions[i];
    const std::string name = "prompt " + std::to_string(i + 1);
    if (streams()) {
      print(stream_.finish() + "\n");
    } else if (options_.json) {
      print(jsonOf(i, completion) + "\n");
    } else {
      print("=== " + name + " ===\n" + options_.prompts[i] + textOf(completion) + "\n");
    }
    if (wantsLogprobs() && !options_.json) printLogprobs(completion);
    std::cerr << name << ": seed " << completion.seed << ", " << completion.draws.size()
              << " new tokens, " << (completion.failed() ? "failed with " : "ended by ")
              << tokendraw::nameOf(completion.status) << '\n';
  }
}

bool Report::wantsLogprobs() const {
  return options_.request.logprobs || options_.request.top_logprobs > 0;
}

std::string Report::textOf(const Completion& completion) const {
  std::vector<int32_t> tokens = column(completion, &Draw::token);
  if (completion.status == Status::kEndId) tokens.pop_back();
  return tokenizer_.decode(tokens);
}

std::string Report::jsonOf(size_t index, const Completion& completion) const {
  Json line = {{"prompt_ids", requests_[index].prompt},
               {"token_ids", column(completion, &Draw::token)},
               {"text", textOf(completion)},
               {"status", tokendraw::nameOf(completion.status)},
               {"seed", completion.seed}};
  if (wantsLogprobs()) {
    line["logprobs"] = column(completion, &Draw::logprob);
    line["sampled_logprobs"] = column(completion, &Draw::sampled_logprob);
  }
  if (options_.request.top_logprobs > 0) line["top_logprobs"] = column(completion, &Draw::top);
  return line.dump();
}

void Report::printLogprobs(const Completion& completion) const {
  const auto quoted = [&](int32_t id) { return Json(tokenizer_.decode({&id, 1})).dump(); };
  for (const Draw& draw : completion.draws) {
    std::cerr << quoted(draw.token) << ' ' << draw.logprob << (draw.top.empty() ? "" : "\tbest:");
    for (const Candidate& best : draw.top)
      std::cerr << ' ' << quoted(best.id) << ' ' << best.logprob;
    std::cerr << '\n';
  }
}

}  // namespace generate
