#include "beam_reference.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "reference.h"

namespace tokendraw::test {

Cases ToyModel::casesAfter(const Ids& output) const {
  uint64_t hash = seed;
  for (const int32_t token : output) hash = (hash ^ hash >> 29) * 0x9E3779B97F4A7C15 + token + 1;
  return Cases(hash);
}

Row ToyModel::logits(const Ids& output) const {
  Cases cases = casesAfter(output);
  const float level = cases.pick({0.0F, 20.0F, -20.0F});
  Row row = cases.chattyRow(vocab_size, DataType::kFp32);
  for (float& value : row) value = rounded(value + level, type);
  return row;
}

std::vector<uint32_t> ToyModel::mask(const Ids& output) const {
  if (masked) return casesAfter(output).mask(vocab_size);
  return std::vector((vocab_size + 31) / 32, ~0U);
}

Request beamRequest(Cases& cases, int32_t vocab_size, int32_t width, int32_t max_length) {
  Request made = cases.request(vocab_size, max_length);
  made.output = {};
  made.temperature = made.top_p = 1;
  made.min_p = 0;
  made.top_k = made.top_logprobs = 0;
  made.beam_width = width;
  made.min_new_tokens /= 2;
  if (cases.oneIn(2)) made.end_ids = cases.ids(cases.between(1, 3), vocab_size);
  made.length_penalty = cases.pick({1.0F, 0.0F, cases.uniform(-1, 2.5F)});
  made.early_stopping = static_cast<EarlyStopping>(cases.between(0, 2));
  if (cases.oneIn(4)) made.diversity_rate = cases.uniform(-1, 1);
  return made;
}

namespace reference {

double BeamSearch::score(double sum, size_t length) const {
  return sum / std::pow(length, request_.length_penalty);
}

void BeamSearch::noteGap(double first, double second) {
  // Equal logits of one row tie exactly, in fp32 too.
  fragile |= first != second && std::abs(first - second) < 4e-6 * (std::abs(first) + 4);
}

void BeamSearch::keepBest(std::vector<Beam>& beams) {
  std::multimap<double, Beam, std::greater<>> sorted;
  for (const Beam& beam : beams) sorted.emplace(beam.score, beam);
  beams.clear();
  for (const auto& [beam_score, beam] : sorted) {
    if (!beams.empty()) noteGap(beams.back().score, beam_score);
    if (std::ssize(beams) == request_.beam_width) break;
    beams.push_back(beam);
  }
}

void BeamSearch::step(const ToyModel& model) {
  const size_t width = request_.beam_width;
  // Negated, so that the least comes first.
  std::vector<std::tuple<double, int32_t, int32_t, double>> candidates;
  Request own = request_;
  for (int32_t beam = 0; beam < std::ssize(live); ++beam) {
    own.output = live[beam].tokens;
    const std::vector<double> raw = logSoftmax(model.logits(own.output));
    const Row values = process({raw.begin(), raw.end()}, own, bias_, model.mask(own.output));
    for (int32_t token = 0; token < model.vocab_size; ++token) {
      const double ranked = live[beam].sum + values[token] + double{own.diversity_rate} * beam;
      if (values[token] > -kInf) candidates.emplace_back(-ranked, beam, token, values[token]);
    }
  }
  const size_t considered =
      std::min(candidates.size(), std::max<size_t>(2, 1 + own.end_ids.size()) * width);
  std::ranges::partial_sort(
      candidates,
      candidates.begin() + static_cast<ptrdiff_t>(std::min(candidates.size(), considered + 1)));

  std::vector<Beam> next;
  bool last = false;
  for (size_t rank = 0; rank < considered && next.size() < width; ++rank) {
    const auto [negated, parent, token, logprob] = candidates[rank];
    if (rank + 1 < candidates.size()) noteGap(negated, std::get<0>(candidates[rank + 1]));
    Beam beam = live[parent];
    beam.tokens.push_back(token);
    beam.logprobs.push_back(logprob);
    beam.sum += logprob;
    beam.parent = parent;
    beam.score = score(beam.sum, beam.tokens.size());
    own.output = beam.tokens;
    beam.ending = reference::ending(own, max_length_);
    const Status status = beam.ending.first;
    if (status != Status::kRunning && rank < width) pool_.push_back(beam);
    if (status == Status::kRunning || status == Status::kLength) next.push_back(beam);
    last |= status == Status::kLength;
  }
  keepBest(pool_);
  live = next;

  bool over = last || live.empty();
  if (!over && pool_.size() == width) {
    const bool longest = own.early_stopping == EarlyStopping::kNever && own.length_penalty > 0;
    const double hope =
        score(std::ranges::max(live, {}, &Beam::sum).sum,
              longest ? std::min<size_t>(own.max_new_tokens, max_length_ - own.prompt.size())
                      : own.output.size());
    noteGap(hope, pool_.back().score);
    over = own.early_stopping == EarlyStopping::kTrue || hope <= pool_.back().score;
  }
  if (over) ending = pool_.empty() ? std::pair(Status::kNoCandidate, -1) : pool_[0].ending;
}

std::vector<BeamSearch::Beam> BeamSearch::hypotheses() {
  std::vector<Beam> all = pool_;
  if (ending.first == Status::kRunning && !live[0].tokens.empty()) all.append_range(live);
  keepBest(all);
  return all;
}

testing::AssertionResult BeamSearch::matches(const std::vector<Hypothesis>& found) {
  const std::vector<Beam> expected = hypotheses();
  if (fragile) return testing::AssertionSuccess();
  if (found.size() != expected.size())
    return testing::AssertionFailure() << found.size() << " hypotheses, not " << expected.size();
  const auto close = [](double value, double wanted) {
    return std::abs(value - wanted) <= 1e-4 + 1e-5 * std::abs(wanted);
  };
  for (size_t i = 0; i < found.size(); ++i) {
    const Hypothesis& one = found[i];
    const Beam& wanted = expected[i];
    if (one.tokens != wanted.tokens || std::pair(one.status, one.stop_word) != wanted.ending ||
        !close(one.score, wanted.score) || !close(one.cum_logprob, wanted.sum) ||
        !std::ranges::equal(one.logprobs, wanted.logprobs, close)) {
      return testing::AssertionFailure()
             << "hypothesis " << i << " is " << testing::PrintToString(one.tokens) << " at "
             << one.score << ", not " << testing::PrintToString(wanted.tokens) << " at "
             << wanted.score;
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace reference
}  // namespace tokendraw::test
