// The stateless calls: each row's parameters come with it.
#pragma once

#include "kernels/draw/output_rows.h"
#include "tokendraw/device.h"

namespace tokendraw::kernels {

struct SampleJob {
  static constexpr bool kEdits = false;

  LogitRows logits = {};
  Column<float> temperature = {};
  Column<int64_t> top_k = {};
  Column<float> top_p = {};
  Column<float> min_p = {};
  Column<uint64_t> seed = {};
  /// Added to the seed once per row, to make fresh seeds differ.
  uint64_t seed_step = 0;
  Column<int64_t> position = {};
  /// The tokens to score, if `each` is set.
  Column<int64_t> given = {};
  OutputRows outputs = {};

  constexpr bool anyRaw() const { return outputs.anyRaw(); }

  template <class Workers>
  TD_SHARED void open(int32_t row, RowPlan& plan) const {
    if (Workers::index() != 0) return;
    const float row_temperature = temperature[row];
    const int64_t row_top_k = top_k[row];
    const int64_t row_position = position[row];
    const int64_t token = given[row];
    const Sampling sampling{effectiveTemperature(row_temperature),
                            effectiveTopK(row_top_k, logits.vocab_size), top_p[row], min_p[row]};
    const bool valid = validTemperature(row_temperature) && validTopK(row_top_k) &&
                       validProbability(sampling.top_p) && validProbability(sampling.min_p) &&
                       row_position >= 0 && token >= 0 && token < logits.vocab_size;
    plan = RowPlan();
    plan.status = valid ? Status::kRunning : Status::kBadInput;
    plan.given_token = given.each != nullptr ? static_cast<int32_t>(token) : -1;
    plan.sampling = sampling;
    plan.clocks = {seed[row] + seed_step * row, static_cast<uint64_t>(row_position)};
    plan.wants = outputs.wants(row, outputs.top_width);
  }

  template <class Workers>
  TD_SHARED void close(int32_t row, const RowPlan& /*plan*/, const Draw& draw) const {
    outputs.write<Workers>(row, draw, {draw.status}, draw.logprob);
  }
};

void launch(const SampleJob& job, Stream stream);

}  // namespace tokendraw::kernels
