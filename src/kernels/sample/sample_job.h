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
  /// Whether any column but the seeds and positions has a value per row.
  bool more_per_row = false;
  Sampling sampling_for_all = {};
  OutputRows outputs = {};

  TD_SHARED void prepare(int32_t row, RowPlan& plan) const {
    plan.sampling = sampling_for_all;
    plan.given_token = given.each != nullptr ? 0 : -1;
    plan.proposal.logits.data = nullptr;
    plan.wants = outputs.wants(row, outputs.top_width);
  }

  template <class Workers>
  TD_SHARED void open(int32_t row, RowPlan& plan) const {
    if (Workers::index() == 0) open(row, seed[row], position[row], plan);
  }

  TD_SHARED void open(int32_t row, uint64_t row_seed, int64_t row_position, RowPlan& plan) const {
    const bool valid = !more_per_row || readMore(row, plan);
    plan.clocks = clocksOf(row, row_seed, row_position);
    plan.status = valid && validPosition(row_position) ? Status::kRunning : Status::kBadInput;
  }

  template <class Workers>
  TD_SHARED void close(int32_t row, const RowPlan& /*plan*/, const Draw& draw) const {
    outputs.write<Workers>(row, draw, {draw.status}, draw.logprob);
  }

  TD_SHARED static bool validPosition(int64_t row_position) { return row_position >= 0; }

  TD_SHARED Clocks clocksOf(int32_t row, uint64_t row_seed, int64_t row_position) const {
    return {row_seed + seed_step * row, static_cast<uint64_t>(row_position)};
  }

  TD_SHARED bool preparedFully() const { return !more_per_row; }

  /// Whether all rows have one sampling, and want nothing but a token and a status.
  bool wantsOnlyTokensAlike() const {
    return !more_per_row && !outputs.beyond_status && given.each == nullptr;
  }

 private:
  /// Returns whether the values are valid.
  TD_SHARED bool readMore(int32_t row, RowPlan& plan) const {
    const float row_temperature = temperature[row];
    const int64_t k = top_k[row];
    const float p = top_p[row];
    const float least = min_p[row];
    const int64_t token = given[row];
    plan.sampling = Sampling::of(row_temperature, k, p, least, logits.vocab_size);
    if (given.each != nullptr) plan.given_token = static_cast<int32_t>(token);
    return validTemperature(row_temperature) && validTopK(k) && validProbability(p) &&
           validProbability(least) && token >= 0 && token < logits.vocab_size;
  }
};

void launch(const SampleJob& job, Stream stream);

}  // namespace tokendraw::kernels
