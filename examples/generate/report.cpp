#include "generate/report.h"

#include <iostream>
#include <nlohmann/json.hpp>
#include <sstream>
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
  for (const Completion& completion : completions) {
    if (completion.standing && completion.standing->index >= options_.n_best) continue;
    const std::string name = nameOf(completion);
    if (streams()) {
      print(stream_.finish() + "\n");
    } else if (options_.json) {
      print(jsonOf(completion) + "\n");
    } else {
      print("=== " + name + " ===\n");
      print(options_.prompts[completion.request / options_.samples] + textOf(completion) + "\n");
    }
    if (wantsLogprobs() && !options_.json) printLogprobs(completion);
    std::cerr << name << ": ";
    if (!searches()) std::cerr << "seed " << completion.seed << ", ";
    std::cerr << completion.draws.size() << " new tokens, "
              << (completion.failed() ? "failed with " : "ended by ")
              << tokendraw::nameOf(completion.status) << '\n';
  }
}

bool Report::streams() const { return !options_.json && requests_.size() == 1 && !searches(); }

bool Report::wantsLogprobs() const {
  return options_.request.logprobs || options_.request.top_logprobs > 0;
}

std::string Report::nameOf(const Completion& completion) const {
  std::ostringstream name;
  name << "prompt " << completion.request / options_.samples + 1;
  if (options_.samples > 1) name << ", sample " << completion.request % options_.samples + 1;
  if (const auto& standing = completion.standing) {
    name << ", beam " << standing->index + 1 << ", score " << standing->score;
  }
  return name.str();
}

std::string Report::textOf(const Completion& completion) const {
  std::vector<int32_t> tokens = column(completion, &Draw::token);
  if (completion.status == Status::kEndId) tokens.pop_back();
  return tokenizer_.decode(tokens);
}

std::string Report::jsonOf(const Completion& completion) const {
  Json line = {{"prompt_ids", requests_[completion.request].prompt},
               {"token_ids", column(completion, &Draw::token)},
               {"text", textOf(completion)},
               {"status", tokendraw::nameOf(completion.status)}};
  if (!searches()) line["seed"] = completion.seed;
  if (completion.standing) {
    line["beam"] = completion.standing->index + 1;
    line["score"] = completion.standing->score;
  }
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
