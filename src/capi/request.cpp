#include "capi/request.h"

#include "capi/edge.h"

namespace tokendraw::capi {
namespace {

/// The fields that C and C++ hold alike.
template <class From, class To>
void copyScalars(const From& from, To& to) {
  to.temperature = from.temperature;
  to.top_k = from.top_k;
  to.top_p = from.top_p;
  to.min_p = from.min_p;
  to.repetition_penalty = from.repetition_penalty;
  to.presence_penalty = from.presence_penalty;
  to.frequency_penalty = from.frequency_penalty;
  to.no_repeat_ngram_size = from.no_repeat_ngram_size;
  to.min_new_tokens = from.min_new_tokens;
  to.max_new_tokens = from.max_new_tokens;
  to.logprobs = from.logprobs;
  to.top_logprobs = from.top_logprobs;
  to.beam_width = from.beam_width;
  to.length_penalty = from.length_penalty;
  to.early_stopping = static_cast<decltype(to.early_stopping)>(from.early_stopping);
  to.diversity_rate = from.diversity_rate;
}

td_request defaultRequest() {
  td_request request{};
  copyScalars(Request(), request);
  return request;
}

std::vector<int32_t> toIds(const char* name, td_ids list) {
  const auto ids = spanOf(name, list);
  return {ids.begin(), ids.end()};
}

std::vector<std::vector<int32_t>> toWords(const char* name, td_words list) {
  std::vector<std::vector<int32_t>> words;
  for (const td_ids word : spanOf(name, list)) words.push_back(toIds(name, word));
  return words;
}

}  // namespace

Request toRequest(const td_request* source) {
  const td_request given = readSized("request", source, defaultRequest());
  require(given.early_stopping >= TD_EARLY_STOPPING_FALSE &&
              given.early_stopping <= TD_EARLY_STOPPING_NEVER,
          "early_stopping must be a TD_EARLY_STOPPING_ value, got ", given.early_stopping);
  Request request{.prompt = toIds("prompt", given.prompt),
                  .output = toIds("output", given.output),
                  .bad_words = toWords("bad_words", given.bad_words),
                  .stop_words = toWords("stop_words", given.stop_words),
                  .end_ids = toIds("end_ids", given.end_ids)};
  copyScalars(given, request);
  if (given.has_seed) request.seed = given.seed;
  for (const td_bias bias : spanOf("logit_bias", given.logit_bias)) {
    require(request.logit_bias.emplace(bias.id, bias.value).second, "logit_bias has id ", bias.id,
            " twice");
  }
  return request;
}

}  // namespace tokendraw::capi

td_result td_request_init(td_request* request, size_t size) {
  using namespace tokendraw::capi;
  return guarded([&] { writeSized("request", request, size, defaultRequest()); });
}
