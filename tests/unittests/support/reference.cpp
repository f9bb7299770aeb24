#include "reference.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

namespace tokendraw::test::reference {
namespace {

using testing::AssertionFailure;
using testing::AssertionSuccess;

constexpr double kCutTolerance = 1e-5;

Row withMasksAsInfinity(Row values) {
  std::ranges::replace(values, -FLT_MAX, -kInf);
  return values;
}

Ids historyOf(const Request& request) {
  Ids history = request.prompt;
  history.append_range(request.output);
  return history;
}

bool endsWith(const Ids& sequence, std::span<const int32_t> tail) {
  return tail.size() <= sequence.size() &&
         std::equal(tail.rbegin(), tail.rend(), sequence.rbegin());
}

void applyBans(Row& values, const Request& request) {
  const Ids history = historyOf(request);
  const auto ban_completion = [&](std::span<const int32_t> word) {
    if (endsWith(history, word.first(word.size() - 1))) values[word.back()] = -kInf;
  };
  for (const Ids& word : request.bad_words) ban_completion(word);
  const size_t n = request.no_repeat_ngram_size;
  for (size_t begin = 0; n > 0 && begin + n <= history.size(); ++begin) {
    ban_completion(std::span(history).subspan(begin, n));
  }
  if (std::ssize(request.output) < request.min_new_tokens) {
    for (const int32_t id : request.end_ids) values[id] = -kInf;
  }
}

/// The weights of sorted tokens, relative to the first.
std::vector<double> weightsOf(const Ids& sorted, const Row& values, double temperature) {
  std::vector<double> weights;
  for (const int32_t id : sorted) {
    const double gap = static_cast<double>(values[id]) - values[sorted[0]];
    weights.push_back(gap == 0 ? 1 : std::exp(gap / temperature));
  }
  return weights;
}

/// The size of the kept set, with both cuts loosened by `slack`.
size_t keptSize(const std::vector<double>& weights, const Request& request, double slack) {
  if (request.temperature == 0) return 1;
  size_t size = weights.size();
  if (request.top_k > 0) size = std::min<size_t>(size, request.top_k);
  if (request.top_p < 1 && request.top_p + slack < 1) {
    const double goal =
        (request.top_p + slack) * std::accumulate(&weights[0], &weights[0] + size, 0.0);
    size_t kept = 1;
    for (double mass = weights[0]; kept < size && mass < goal; ++kept) mass += weights[kept];
    size = kept;
  }
  while (size > 1 && weights[size - 1] < request.min_p * (1 - slack)) --size;
  return size;
}

/// Whether `token` wins among the first n sorted tokens for some n in [least, most].
bool winsSomePrefix(int32_t token, const Ids& sorted, size_t least, size_t most, const Row& values,
                    const Request& request) {
  const size_t position = request.prompt.size() + request.output.size();
  std::tuple<double, double, int32_t> best{-kInf, -kInf, 0};
  for (size_t n = 1; n <= most; ++n) {
    const int32_t id = sorted[n - 1];
    const double time = clock(request.seed.value_or(0), position, id);
    best = std::max(best, {values[id] - request.temperature * std::log(time), -time, -id});
    if (n >= least && -std::get<2>(best) == token) return true;
  }
  return false;
}

bool close(float value, double expected) {
  const auto nearest = static_cast<float>(expected);
  return value == nearest || std::abs(value - expected) <= 1e-4 + 1.2e-7 * std::abs(expected);
}

testing::AssertionResult allowsRaw(const Result& result, const Row& logits,
                                   const Request& request) {
  const Ids sorted = order(logits);
  const std::vector<double> logprobs = logSoftmax(logits);
  if (!close(result.logprob, logprobs[result.token])) {
    return AssertionFailure() << "the log-probability should be " << logprobs[result.token];
  }
  const auto rank = std::ranges::find(sorted, result.token) - sorted.begin() + 1;
  if (result.rank != rank) return AssertionFailure() << "the rank should be " << rank;
  for (int32_t i = 0; i < std::ssize(result.top_ids); ++i) {
    const int32_t id = i < request.top_logprobs && i < std::ssize(sorted) ? sorted[i] : -1;
    if (result.top_ids[i] != id || !close(result.top_logprobs[i], id < 0 ? -kInf : logprobs[id])) {
      return AssertionFailure() << "entry " << i << " of the best is wrong; its id should be "
                                << id;
    }
  }
  return AssertionSuccess();
}

}  // namespace

std::array<uint32_t, 4> philox(std::array<uint32_t, 4> counter, uint64_t seed) {
  for (uint32_t round = 0; round < 10; ++round) {
    const uint64_t left = 0xD2511F53ULL * counter[0];
    const uint64_t right = 0xCD9E8D57ULL * counter[2];
    counter = {
        static_cast<uint32_t>(right >> 32 ^ counter[1] ^ (seed + round * 0x9E3779B9ULL)),
        static_cast<uint32_t>(right),
        static_cast<uint32_t>(left >> 32 ^ counter[3] ^ ((seed >> 32) + round * 0xBB67AE85ULL)),
        static_cast<uint32_t>(left)};
  }
  return counter;
}

double clock(uint64_t seed, uint64_t position, int32_t token) {
  const auto words = [&](uint32_t index, uint32_t level) {
    return philox(
        {index, level, static_cast<uint32_t>(position), static_cast<uint32_t>(position >> 32)},
        seed);
  };
  const auto tile = words(token / 256, 0);
  const double uniform = (tile[0] * 0x1p20 + (tile[1] >> 12) + 0.5) * 0x1p-52;
  const double earliest = -std::log1p(-uniform) / 256;
  if (static_cast<int32_t>(tile[2] % 256) == token % 256) return earliest;
  return earliest - std::log1p(-(words(token / 4, 1)[token % 4] + 0.5) * 0x1p-32);
}

Ids order(const Row& values) {
  Ids ids;
  for (int32_t id = 0; id < std::ssize(values); ++id) {
    if (values[id] > -FLT_MAX) ids.push_back(id);
  }
  std::ranges::sort(ids, {}, [&](int32_t id) { return std::pair(-values[id], id); });
  return ids;
}

std::vector<double> logSoftmax(const Row& values, double temperature) {
  const double top = std::ranges::max(values);
  std::vector<double> logs;
  double total = 0;
  for (const float value : withMasksAsInfinity(values)) {
    total += std::exp(logs.emplace_back((value - top) / temperature));
  }
  for (double& value : logs) value -= std::log(total);
  return logs;
}

Row process(const Row& logits, const Request& request, const Row& shared_bias,
            const std::vector<uint32_t>& mask) {
  // Each of these steps gives an fp32 value, and the order of tokens follows from that value.
  Row values = withMasksAsInfinity(logits);
  for (size_t id = 0; id < shared_bias.size(); ++id) values[id] += shared_bias[id];
  for (const auto& [id, bias] : request.logit_bias) values[id] += bias;
  const Ids history = historyOf(request);
  for (const int32_t id : std::set(history.begin(), history.end())) {
    const float penalty = request.repetition_penalty;
    values[id] = values[id] > 0 ? values[id] / penalty : values[id] * penalty;
  }
  std::map<int32_t, float> counts;
  for (const int32_t id : request.output) ++counts[id];
  for (const auto& [id, count] : counts) {
    values[id] -= request.frequency_penalty * count;
    values[id] -= request.presence_penalty;
  }
  for (size_t id = 0; id < values.size() && !mask.empty(); ++id) {
    if ((mask[id / 32] >> id % 32 & 1) == 0) values[id] = -kInf;
  }
  applyBans(values, request);
  return values;
}

std::vector<double> distribution(const Row& values, const Request& request) {
  const Ids sorted = order(values);
  std::vector<double> weights = weightsOf(sorted, values, request.temperature);
  weights.resize(keptSize(weights, request, 0));
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  std::vector<double> chances(values.size());
  for (size_t i = 0; i < weights.size(); ++i) chances[sorted[i]] = weights[i] / total;
  return chances;
}

std::pair<Status, int32_t> ending(const Request& request, int32_t max_length) {
  const Ids& output = request.output;
  if (output.empty()) return {Status::kRunning, -1};
  if (std::ranges::contains(request.end_ids, output.back())) return {Status::kEndId, -1};
  for (int32_t word = 0; word < std::ssize(request.stop_words); ++word) {
    if (std::ssize(output) >= request.min_new_tokens &&
        endsWith(output, request.stop_words[word])) {
      return {Status::kStopWord, word};
    }
  }
  const bool full =
      std::ssize(output) >= request.max_new_tokens || std::ssize(historyOf(request)) >= max_length;
  return {full ? Status::kLength : Status::kRunning, -1};
}

testing::AssertionResult allowsToken(int32_t token, const Row& values, const Request& request) {
  const Ids sorted = order(values);
  const std::vector<double> weights = weightsOf(sorted, values, request.temperature);
  if (winsSomePrefix(token, sorted, keptSize(weights, request, -kCutTolerance),
                     keptSize(weights, request, kCutTolerance), values, request)) {
    return AssertionSuccess();
  }
  return AssertionFailure() << "token " << token << " does not win the race";
}

testing::AssertionResult allows(const Result& result, const Row& logits, const Row& values,
                                const Request& request) {
  if (!request.logprobs && request.top_logprobs == 0) {
    const bool blank = std::isnan(result.logprob) && std::isnan(result.sampled_logprob) &&
                       result.rank == 0 && result.kept_size == 0 &&
                       std::ranges::all_of(result.top_ids, [](int32_t id) { return id == -1; });
    if (!blank) return AssertionFailure() << result << ": nothing but the token was asked for";
    return allowsToken(result.token, values, request);
  }
  const Ids sorted = order(values);
  const std::vector<double> weights = weightsOf(sorted, values, request.temperature);
  const size_t least = keptSize(weights, request, -kCutTolerance);
  const size_t most = keptSize(weights, request, kCutTolerance);
  const size_t size = result.kept_size;
  if (size < least || size > most) {
    return AssertionFailure() << result << ": the kept set should have " << least << " to " << most;
  }
  if (!winsSomePrefix(result.token, sorted, size, size, values, request)) {
    return AssertionFailure() << result << ": the token does not win the race";
  }
  const double weight = weights[std::ranges::find(sorted, result.token) - sorted.begin()];
  const double sampled = std::log(weight / std::accumulate(&weights[0], &weights[0] + size, 0.0));
  if (!close(result.sampled_logprob, sampled)) {
    return AssertionFailure() << result << ": the sampled log-probability should be " << sampled;
  }
  return allowsRaw(result, logits, request) << " in " << result;
}

testing::AssertionResult fits(const std::vector<int64_t>& counts,
                              const std::vector<double>& chances) {
  const double draws = std::accumulate(counts.begin(), counts.end(), 0.0);
  // Neighbours are pooled until each cell expects enough.
  constexpr double kLeastExpected = 20;
  std::vector<std::pair<double, double>> cells(1);
  for (size_t id = 0; id < counts.size(); ++id) {
    if (chances[id] == 0 && counts[id] > 0) return AssertionFailure() << id << " came out";
    if (cells.back().second >= kLeastExpected && chances[id] > 0) cells.emplace_back();
    cells.back().first += static_cast<double>(counts[id]);
    cells.back().second += chances[id] * draws;
  }
  double statistic = 0;
  for (const auto& [seen, expected] : cells) {
    statistic += (seen - expected) * (seen - expected) / std::max(expected, kLeastExpected);
  }
  // The Wilson-Hilferty approximation.
  const double freedom = std::max(1.0, static_cast<double>(cells.size()) - 1);
  const double limit =
      freedom * std::pow(1 - 2 / (9 * freedom) + 5 * std::sqrt(2 / (9 * freedom)), 3);
  if (statistic <= limit) return AssertionSuccess();
  return AssertionFailure() << "chi-square is " << statistic << " with " << freedom << " degrees";
}

}  // namespace tokendraw::test::reference
