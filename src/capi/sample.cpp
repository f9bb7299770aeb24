#include "tokendraw/sample.h"

#include "capi/edge.h"
#include "capi/views.h"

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
