#include "server/reply.h"

#include <ctime>
#include <random>

namespace server {
namespace {

using Json = nlohmann::ordered_json;

// An error message may quote bytes that are not UTF-8.
std::string textOf(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string event(const std::string& data) { return "data: " + data + "\n\n"; }

Json nullIfEmpty(const std::string& text) { return text.empty() ? Json() : Json(text); }

std::string freshId() {
  std::random_device random;
  return "cmpl-" + std::to_string(std::uniform_int_distribution<uint64_t>()(random));
}

Json logprobsOf(const Piece& piece) {
  const auto column = [&](auto field) {
    Json values = Json::array();
    for (const ScoredToken& token : piece.scored) values.push_back(token.*field);
    return values;
  };
  return {{"tokens", column(&ScoredToken::name)},
          {"token_logprobs", column(&ScoredToken::logprob)},
          {"top_logprobs", column(&ScoredToken::top)},
          {"text_offset", column(&ScoredToken::text_offset)}};
}

void join(Piece& whole, const Piece& next) {
  whole.index = next.index;
  whole.seed = next.seed;
  whole.text += next.text;
  whole.scored.append_range(next.scored);
  whole.finish_reason = next.finish_reason;
  whole.tokens = next.tokens;
}

}  // namespace

std::string errorBody(const Refusal& refusal) {
  const char* type = refusal.status >= 500   ? "server_error"
                     : refusal.status == 429 ? "rate_limit_error"
                                             : "invalid_request_error";
  return textOf({{"error",
                  {{"message", refusal.what()},
                   {"type", type},
                   {"param", nullIfEmpty(refusal.field)},
                   {"code", nullptr}}}});
}

Reply::Reply(const Order& order, const std::string& model_name)
    : order_(order),
      head_({{"id", freshId()},
             {"object", "text_completion"},
             {"created", std::time(nullptr)},
             {"model", model_name}}),
      choices_(order.choices()),
      unfinished_(order.choices()) {}

std::string Reply::add(const Piece& piece) {
  join(choices_[piece.index], piece);
  if (!piece.finish_reason.empty()) --unfinished_;
  if (!order_.stream) return complete() ? textOf(withUsage(completion(choices_))) : "";

  std::string events = event(textOf(completion({piece})));
  if (complete() && order_.stream_usage) events += event(textOf(withUsage(completion({}))));
  if (complete()) events += event("[DONE]");
  return events;
}

Json Reply::completion(const std::vector<Piece>& choices) const {
  Json object = head_;
  Json& list = object["choices"] = Json::array();
  for (const Piece& choice : choices) {
    list.push_back({{"index", choice.index},
                    {"text", choice.text},
                    {"logprobs", order_.request.logprobs ? logprobsOf(choice) : Json()},
                    {"finish_reason", nullIfEmpty(choice.finish_reason)},
                    {"seed", choice.seed}});
  }
  return object;
}

Json Reply::withUsage(Json completion) const {
  size_t read = 0;
  size_t drawn = 0;
  for (const auto& prompt : order_.prompts) read += prompt.size() + order_.request.output.size();
  for (const Piece& choice : choices_) drawn += choice.tokens;
  completion["usage"] = {
      {"prompt_tokens", read}, {"completion_tokens", drawn}, {"total_tokens", read + drawn}};
  return completion;
}

}  // namespace server
