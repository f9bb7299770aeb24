#include "capi/beams.h"

#include <algorithm>

#include "capi/edge.h"
#include "capi/views.h"
#include "layers/arguments.h"

namespace tokendraw::capi {

void writeHypotheses(const std::vector<Hypothesis>& found, td_hypotheses* hypotheses) {
  td_hypotheses to = readSized("hypotheses", hypotheses);
  to.count = static_cast<int32_t>(found.size());
  to.longest = 0;
  for (const Hypothesis& each : found)
    to.longest = std::max(to.longest, static_cast<int32_t>(each.tokens.size()));
  const auto any = [](const auto*... arrays) { return ((arrays != nullptr) || ...); };
  const bool tables = any(to.tokens, to.logprobs);
  require(to.rows >= to.count ||
              !(tables || any(to.lengths, to.cum_logprobs, to.scores, to.status, to.stop_words)),
          "hypotheses.rows is ", to.rows, ", and the search has ", to.count, " hypotheses");
  require(to.columns >= to.longest || !tables, "hypotheses.columns is ", to.columns,
          ", and the longest has ", to.longest, " tokens");

  for (int64_t row = 0; row < to.count; ++row) {
    const Hypothesis& each = found[row];
    const auto put = [&]<class T>(T* array, auto value) {
      if (array != nullptr) array[row] = static_cast<T>(value);
    };
    put(to.lengths, each.tokens.size());
    put(to.cum_logprobs, each.cum_logprob);
    put(to.scores, each.score);
    put(to.status, each.status);
    put(to.stop_words, each.stop_word);
    if (to.tokens != nullptr) std::ranges::copy(each.tokens, to.tokens + row * to.columns);
    if (to.logprobs != nullptr) std::ranges::copy(each.logprobs, to.logprobs + row * to.columns);
  }
  writeSized("hypotheses", hypotheses, to.size, to);
}

}  // namespace tokendraw::capi

td_result td_update_cache_indirection(const td_cache_indirection_args* args, td_stream stream) {
  using namespace tokendraw;
  using namespace tokendraw::capi;
  return guarded([&] {
    const td_cache_indirection_args given = readSized("args", args);
    const Device device = toDevice("args", given.device);
    requireNotNegative("rows", given.rows);
    requireNotNegative("max_length", given.max_length);
    const Tensor source(placeOf(device), {given.rows, given.max_length}, given.source);
    updateCacheIndirection(device,
                           {.source = source,
                            .target = {source.place(), source.shape(), given.target},
                            .slots = perRowOf(source, given.slots),
                            .parents = perRowOf(source, given.parents),
                            .positions = perRowOf(source, given.positions),
                            .error = {source.place(), {1}, given.error}},
                           stream);
  });
}
