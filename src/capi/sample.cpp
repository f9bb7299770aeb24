// The calls that keep no state.

#include "tokendraw/sample.h"

#include "capi/edge.h"
#include "capi/views.h"
#include "layers/arguments.h"
#include "layers/backend.h"
#include "tokendraw/speculation.h"

using namespace tokendraw;
using namespace tokendraw::capi;

namespace {

constexpr int64_t kNoPosition = -1;

td_sample_params defaultParams() {
  const SampleParams defaults;
  td_sample_params params{};
  params.vocab_size = defaults.vocab_size;
  params.threads = defaults.threads;
  params.temperature = defaults.temperature.all;
  params.top_k = defaults.top_k.all;
  params.top_p = defaults.top_p.all;
  params.min_p = defaults.min_p.all;
  params.position = kNoPosition;
  return params;
}

SampleParams toParams(const td_sample_params* source, const Tensor& logits) {
  const td_sample_params given = readSized("params", source, defaultParams());
  const auto either = [&]<class T>(T all, const T* each) {
    return each != nullptr ? PerRow<T>(perRowOf(logits, each)) : PerRow<T>(all);
  };
  SampleParams params{.vocab_size = given.vocab_size,
                      .temperature = either(given.temperature, given.temperatures),
                      .top_k = either(given.top_k, given.top_ks),
                      .top_p = either(given.top_p, given.top_ps),
                      .min_p = either(given.min_p, given.min_ps),
                      .threads = given.threads};
  if (given.has_seed || given.seeds != nullptr) params.seed = either(given.seed, given.seeds);
  if (given.position != kNoPosition || given.positions != nullptr) {
    params.position = either(given.position, given.positions);
  }
  return params;
}

AcceptTokensArgs toAcceptArgs(const td_accept_tokens_args& given, Place place) {
  requireNotNegative("batch_size", given.batch_size);
  requireNotNegative("beam_width", given.beam_width);
  requireNotNegative("max_drafts", given.max_drafts);
  requireNotNegative("max_length", given.max_length);
  const int64_t batch = given.batch_size;
  const int64_t beams = given.beam_width;
  const int64_t drafts = given.max_drafts;
  return {.draft_tokens = {place, {batch, beams, drafts}, given.draft_tokens},
          .target_tokens = {place, {batch, beams, given.max_length}, given.target_tokens},
          .context_lengths = {place, {batch, beams}, given.context_lengths},
          .num_drafts = {place, {batch}, given.num_drafts},
          .finished_steps = {place, {drafts + 1, batch, beams}, given.finished_steps},
          .sequence_lengths = {place, {batch, beams}, given.sequence_lengths},
          .finished = {place, {batch, beams}, given.finished},
          .finished_sum = {place, {1}, given.finished_sum},
          .bad_rows = {place, {1}, given.bad_rows}};
}

}  // namespace

td_result td_sample_params_init(td_sample_params* params, size_t size) {
  return guarded([&] { writeSized("params", params, size, defaultParams()); });
}

td_result td_sample(const td_logits* logits, const td_sample_params* params,
                    const td_outputs* outputs, td_stream stream) {
  return guarded([&] {
    const Tensor rows = toTensor(required("logits", logits));
    sample(rows, toParams(params, rows), toOutputs(outputs, rows.place()), stream);
  });
}

td_result td_score(const td_logits* logits, const int32_t* tokens, const td_sample_params* params,
                   const td_outputs* outputs, td_stream stream) {
  return guarded([&] {
    const Tensor rows = toTensor(required("logits", logits));
    score(rows, perRowOf(rows, tokens), toParams(params, rows), toOutputs(outputs, rows.place()),
          stream);
  });
}

td_result td_accept_tokens(const td_accept_tokens_args* args, td_stream stream) {
  return guarded([&] {
    const td_accept_tokens_args given = readSized("args", args);
    const Device device = toDevice("args", given.device);
    acceptTokens(device, toAcceptArgs(given, placeOf(device)), stream);
  });
}
