#include "workloads.h"

#include <array>
#include <cmath>
#include <random>
#include <set>

namespace bench {
namespace {

using tokendraw::Request;

constexpr float kTemperature = 0.8F;

/// Ids that crowd the low end, as a text's do.
int32_t likelyId(std::mt19937& random, int32_t vocab_size) {
  const double spread = std::uniform_real_distribution<double>()(random);
  return static_cast<int32_t>(100 * std::pow(1 + vocab_size / 100.0, spread) - 100) % vocab_size;
}

/// Three penalties, top-k and top-p. A third of the history was generated.
Request penalised(int32_t row, int32_t vocab_size, size_t length, bool distinct) {
  Request request{.temperature = kTemperature,
                  .top_k = 50,
                  .top_p = 0.9F,
                  .repetition_penalty = 1.1F,
                  .presence_penalty = 0.2F,
                  .frequency_penalty = 0.1F};
  std::mt19937 random(row);
  std::set<int32_t> seen;
  for (size_t made = 0; made < length;) {
    const int32_t id = likelyId(random, vocab_size);
    if (distinct && 2 * length < static_cast<size_t>(vocab_size) && !seen.insert(id).second)
      continue;
    (3 * made++ < 2 * length ? request.prompt : request.output).push_back(id);
  }
  return request;
}

Request serving(int32_t row, int32_t vocab_size) { return penalised(row, vocab_size, 750, true); }

/// Every row asks for something else.
Request mixed(int32_t row, int32_t vocab_size) {
  std::mt19937 random(row);
  const auto one_in = [&](unsigned n) { return random() % n == 0; };
  const auto between = [&](float low, float high) {
    return std::uniform_real_distribution<float>(low, high)(random);
  };
  const auto id = [&] { return likelyId(random, vocab_size); };
  Request request = serving(row, vocab_size);
  request.temperature = one_in(5) ? 0 : between(0.5F, 1.2F);
  request.top_k = one_in(2) ? 0 : static_cast<int32_t>(between(5, 200));
  request.top_p = one_in(3) ? 1 : between(0.7F, 0.98F);
  request.min_p = one_in(5) ? between(0.01F, 0.1F) : 0;
  if (one_in(2))
    request.repetition_penalty = 1, request.presence_penalty = request.frequency_penalty = 0;
  if (one_in(8)) request.logit_bias = {{id(), 2.0F}, {id(), -100.0F}};
  if (one_in(8)) request.bad_words = {{id()}, {id(), id()}};
  if (one_in(16)) request.no_repeat_ngram_size = 3;
  if (one_in(2)) request.stop_words = {{id(), id(), id()}, {id(), id(), id(), id()}};
  request.top_logprobs = one_in(4) ? 5 : 0;
  return request;
}

std::vector<Workload> makeWorkloads(bool sweep) {
  const auto plain = [](const char* name, const Request& request) {
    return Workload{name,
                    [request](int32_t, int32_t) { return request; },
                    {"sample", "step", "forward", "c_sample", "c_step"}};
  };
  const auto history = [](const char* name, size_t length, bool distinct) {
    return Workload{
        name,
        [=](int32_t row, int32_t size) { return penalised(row, size, length, distinct); },
        {"step", "forward", "c_step"}};
  };
  const auto serving_top5 = [](int32_t row, int32_t vocab_size) {
    Request request = serving(row, vocab_size);
    request.top_logprobs = 5;
    return request;
  };
  const auto beams = [](const char* name, int32_t width, bool penalties) {
    const auto request = [=](int32_t row, int32_t vocab_size) {
      Request made = penalties ? serving(row, vocab_size) : Request();
      made.temperature = made.top_p = 1;
      made.top_k = 0;
      made.prompt.append_range(made.output);
      made.output = {};
      made.end_ids = {vocab_size - 1};
      made.beam_width = width;
      made.early_stopping = tokendraw::EarlyStopping::kNever;
      return made;
    };
    return Workload{name, request, {"step", "forward"}, Allowed::kNoMask, width};
  };
  std::vector<Workload> all{
      plain("greedy", {.temperature = 0}),
      plain("temperature", {.temperature = kTemperature}),
      plain("k50_p0.9", {.temperature = kTemperature, .top_k = 50, .top_p = 0.9F}),
      plain("p0.9", {.temperature = kTemperature, .top_p = 0.9F}),
      plain("min_p0.05", {.temperature = kTemperature, .min_p = 0.05F}),
      plain("k1000", {.temperature = kTemperature, .top_k = 1000}),
      {"verify_4", [](int32_t, int32_t) { return Request(); }, {"match", "reject"}},
      {"serving", serving, {"step"}, Allowed::kHalf},
      {"serving_top5", serving_top5, {"step"}, Allowed::kHalf},
      {"mixed", mixed, {"step"}, Allowed::kHalf},
      history("penalties_1k", 1024, true),
      history("penalties_100k", 100000, false),
      beams("beams_4", 4, false),
      beams("beams_16", 16, false),
      beams("beams_4_penalties", 4, true)};
  if (!sweep) return all;
  const auto masked = [&](const char* name, Allowed allowed) {
    return Workload{
        name, plain(name, {.temperature = kTemperature, .top_p = 0.9F}).request, {"step"}, allowed};
  };
  all.insert(all.end(),
             {plain("T0.1", {.temperature = 0.1F}), plain("T2", {.temperature = 2}),
              plain("T2_p0.9", {.temperature = 2, .top_p = 0.9F}),
              plain("p0.1", {.temperature = kTemperature, .top_p = 0.1F}),
              plain("p0.3", {.temperature = kTemperature, .top_p = 0.3F}),
              plain("p0.6", {.temperature = kTemperature, .top_p = 0.6F}),
              plain("p0.999", {.temperature = kTemperature, .top_p = 0.999F}),
              plain("k200_p0.9", {.temperature = kTemperature, .top_k = 200, .top_p = 0.9F}),
              plain("k20000", {.temperature = kTemperature, .top_k = 20000}),
              masked("p0.9_five_allowed", Allowed::kFive),
              masked("p0.9_most_allowed", Allowed::kNearlyAll)});
  return all;
}

}  // namespace

const std::vector<Workload>& workloads(bool sweep) {
  static const std::array all{makeWorkloads(false), makeWorkloads(true)};
  return all[sweep ? 1 : 0];
}

}  // namespace bench
