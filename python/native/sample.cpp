#include <algorithm>

#include "bindings.h"
#include "results.h"

namespace tokendraw::python {
namespace {

using nb::handle;

/// What `sample` and `score` share.
class StatelessCall : public Call {
 public:
  StatelessCall(handle logits, handle temperature, handle top_k, handle top_p, handle min_p,
                handle vocab_size, handle threads, handle stream)
      : Call(logits, stream),
        params{.vocab_size = toOptional<int32_t>("vocab_size", vocab_size).value_or(0),
               .temperature = perRow<float>("temperature", temperature),
               .top_k = perRow<int32_t>("top_k", top_k),
               .top_p = perRow<float>("top_p", top_p),
               .min_p = perRow<float>("min_p", min_p),
               .threads = toNumber<int32_t>("threads", threads)} {
    // To the library 0 means the distance between rows, which a view may exceed its width by.
    if (params.vocab_size == 0) {
      params.vocab_size = static_cast<int32_t>(std::min<int64_t>(columns(), INT32_MAX));
    }
  }

  nb::object results(handle out, bool logprobs, handle top_logprobs) const {
    const auto width = toNumber<int32_t>("top_logprobs", top_logprobs);
    // It sizes an allocation before the library sees it.
    if (width < 0 || width > kMaxTopLogprobs) {
      refuseValue("top_logprobs", "must be in [0, " + std::to_string(kMaxTopLogprobs) + "], got " +
                                      std::to_string(width));
    }
    return Results::reuseOrMake(out, *this, {logprobs || width > 0, width});
  }

  /// The library cannot refuse what is on the GPU, so the CPU gets the originals first, with rows
  /// of one token.
  void checkUploaded() const {
    if (uploaded().size() == 0) return;
    const auto original = [&]<class T>(const char* field, T otherwise) {
      return uploaded().contains(field) ? PerRow<T>(uploaded().at(field)) : PerRow<T>(otherwise);
    };
    const std::vector<float> logits(rows());
    const std::vector<int32_t> tokens(rows());
    sample(Tensor::of(logits).view({rows(), 1}),
           {.temperature = original("temperature", 0.0F),
            .top_k = original("top_k", 0),
            .top_p = original("top_p", 1.0F),
            .min_p = original("min_p", 0.0F),
            .seed = 0,
            .position = original("position", int64_t{0}),
            .threads = 1},
           {Tensor::of(tokens)});
  }

  SampleParams params;
};

nb::object sampleRows(handle logits, handle temperature, handle top_k, handle top_p, handle min_p,
                      handle seed, handle position, handle logprobs, handle top_logprobs,
                      handle vocab_size, handle threads, handle out, handle stream) {
  StatelessCall call(logits, temperature, top_k, top_p, min_p, vocab_size, threads, stream);
  if (!seed.is_none()) call.params.seed = call.perRow<uint64_t>("seed", seed);
  if (!position.is_none()) call.params.position = call.perRow<int64_t>("position", position);
  call.checkUploaded();
  nb::object results =
      call.results(out, toNumber<int32_t>("logprobs", logprobs) != 0, top_logprobs);
  const Outputs& outputs = Results::outputsOf(results);
  {
    const nb::gil_scoped_release unlocked;
    sample(call.logits(call.params.vocab_size), call.params, outputs, call.stream());
  }
  return results;
}

nb::object scoreRows(handle logits, handle tokens, handle temperature, handle top_k, handle top_p,
                     handle min_p, handle top_logprobs, handle vocab_size, handle threads,
                     handle out, handle stream) {
  StatelessCall call(logits, temperature, top_k, top_p, min_p, vocab_size, threads, stream);
  const Tensor given = call.indices("tokens", tokens);
  call.checkUploaded();
  nb::object results = call.results(out, true, top_logprobs);
  const Outputs& outputs = Results::outputsOf(results);
  {
    const nb::gil_scoped_release unlocked;
    score(call.logits(call.params.vocab_size), given, call.params, outputs, call.stream());
  }
  return results;
}

}  // namespace

void bindSample(nb::module_& module) {
  const SampleParams defaults;
  const auto temperature = parameter("temperature") = defaults.temperature.all;
  const auto top_k = parameter("top_k") = defaults.top_k.all;
  const auto top_p = parameter("top_p") = defaults.top_p.all;
  const auto min_p = parameter("min_p") = defaults.min_p.all;
  const auto top_logprobs = parameter("top_logprobs") = 0;
  const auto vocab_size = parameter("vocab_size") = nb::none();
  const auto threads = parameter("threads") = defaults.threads;
  const auto out = parameter("out") = nb::none();
  const auto stream = parameter("stream") = nb::none();

  module.def("sample", sampleRows, parameter("logits"), nb::kw_only(), temperature, top_k, top_p,
             min_p, parameter("seed") = nb::none(), parameter("position") = nb::none(),
             parameter("logprobs") = false, top_logprobs, vocab_size, threads, out, stream,
             "Draws one token per row. Each parameter is a number, or one number per row.");
  module.def("score", scoreRows, parameter("logits"), parameter("tokens"), nb::kw_only(),
             temperature, top_k, top_p, min_p, top_logprobs, vocab_size, threads, out, stream,
             "Reports for the given tokens what `sample` would, had it drawn them.");
}

}  // namespace tokendraw::python
