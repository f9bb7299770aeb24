// Beam search through the TensorMap front.
#include "support/beam_reference.h"
#include "support/map_host.h"

namespace tokendraw::test {
namespace {

using testing::Each;
using testing::ElementsAre;

TEST_ON_EACH_BACKEND(BeamForward);

constexpr int32_t kSteps = 16;
constexpr int32_t kMaxInput = 4;

/// A batch of random searches, with a reference for each.
class BeamBatch {
 public:
  BeamBatch(Rig& rig, Cases& cases, int32_t size, int32_t width, int32_t vocab_size)
      : host(rig, size, vocab_size, kSteps, 3, width),
        rig_(rig),
        width_(width),
        rows_(size * width) {
    Ids history(static_cast<size_t>(kSteps) * rows_, kUnwritten);
    Ids lengths;
    for (int32_t i = 0; i < size; ++i) {
      Request& request = requests.emplace_back(beamRequest(cases, vocab_size, width, kSteps));
      request.prompt = cases.ids(cases.between(0, kMaxInput), vocab_size);
      request.end_ids = {cases.id(vocab_size)};
      request.logit_bias = {};
      request.no_repeat_ngram_size = 0;
      request.max_new_tokens = cases.between(1, kSteps);
      for (size_t step = 0; step < request.prompt.size(); ++step)
        std::fill_n(&history[step * rows_ + lengths.size()], width, request.prompt[step]);
      lengths.insert(lengths.end(), width, static_cast<int32_t>(request.prompt.size()));
      models_.push_back({cases.bits(), vocab_size});
      expected.emplace_back(request, kSteps - kMaxInput + request.prompt.size());
    }
    copy(host.outputs.at("output_ids"), Tensor::of(history));
    host.outputs.insert("parent_ids", rig.put(history).view({kSteps, size, width}));
    host.outputs.insert("output_log_probs",
                        rig.put(Row(history.size())).view({kSteps, size, width}));
    host.outputs.insert("sequence_length", rig.put(lengths));
    host.want<float>("cum_log_probs");
    host.want<uint8_t>("finished");
    host.want<Status>("status");
    host.set("max_input_length", Ids{kMaxInput});
    host.inputs.insert("input_lengths", rig.put(lengths));
    describeRequests();
    host.setup();
  }

  /// Rows of beams that are not live hold NaN.
  Rows logits() const {
    Rows rows(rows_, Row(models_[0].vocab_size, kNan));
    for (size_t i = 0; i < requests.size(); ++i) {
      for (size_t row = i * width_; const auto& beam : expected[i].live)
        rows[row++] = models_[i].logits(beam.tokens);
    }
    return rows;
  }

  /// Brings the references up to a step that the host has made, and compares.
  void check(int32_t step) {
    const Ids tokens = toVector<int32_t>(host.idsAt(step));
    const Ids parents = toVector<int32_t>(host.outputs.at("parent_ids").slice(step, 1));
    const Row logprobs =
        toVector<float>(host.outputs.at("output_log_probs").slice(step - kMaxInput, 1));
    const Row sums = host.get<float>("cum_log_probs");
    const auto status = host.get<Status>("status");
    const auto finished = host.get<uint8_t>("finished");
    const Ids lengths = host.get<int32_t>("sequence_length");
    for (size_t i = 0; i < requests.size(); ++i) {
      reference::BeamSearch& search = expected[i];
      const bool ran = search.ending.first == Status::kRunning;
      if (ran) search.step(models_[i]);
      for (int32_t beam = 0; beam < width_ && !search.fragile; ++beam) {
        const size_t row = i * width_ + beam;
        ASSERT_EQ(status[row], search.ending.first);
        ASSERT_EQ(finished[row] != 0, status[row] != Status::kRunning);
        if (!ran || beam >= std::ssize(search.live)) {
          ASSERT_EQ(std::pair(tokens[row], parents[row]), std::pair(requests[i].end_ids[0], beam));
          continue;
        }
        const auto& wanted = search.live[beam];
        ASSERT_EQ(std::pair(tokens[row], parents[row]),
                  std::pair(wanted.tokens.back(), wanted.parent));
        ASSERT_NEAR(sums[row], wanted.sum, 2e-4);
        ASSERT_NEAR(logprobs[row], wanted.logprobs.back(), 1e-4);
        ASSERT_EQ(lengths[row], requests[i].prompt.size() + wanted.tokens.size());
      }
    }
  }

  void checkGather() {
    const Shape shape{std::ssize(requests), width_, kSteps};
    host.outputs.insert("final_ids", rig_.put(Ids(shape.elements())).view(shape));
    host.outputs.insert("final_log_probs", rig_.put(Row(shape.elements(), 1)).view(shape));
    host.want<int32_t>("final_lengths");
    host.want<float>("final_scores");
    host.layer.gather(&host.outputs, &host.inputs);
    Ids ids;
    Row logprobs;
    Ids lengths;
    Row scores;
    for (int32_t i = 0; i < std::ssize(requests); ++i) {
      const std::vector<Hypothesis> found = host.layer.hypotheses({i});
      EXPECT_TRUE(expected[i].matches(found));
      const Request& request = requests[i];
      for (const Hypothesis& hypothesis : found) {
        ids.append_range(request.prompt);
        logprobs.resize(ids.size());
        ids.append_range(hypothesis.tokens);
        logprobs.append_range(hypothesis.logprobs);
        lengths.push_back(static_cast<int32_t>(request.prompt.size() + hypothesis.tokens.size()));
        scores.push_back(hypothesis.score);
        ids.resize(scores.size() * kSteps, request.end_ids[0]);
      }
      scores.resize(static_cast<size_t>(i + 1) * width_, -kInf);
      lengths.resize(scores.size());
      ids.resize(scores.size() * kSteps, request.end_ids[0]);
    }
    logprobs.resize(ids.size());
    EXPECT_EQ(host.get<int32_t>("final_ids"), ids);
    EXPECT_EQ(host.get<float>("final_log_probs"), logprobs);
    EXPECT_EQ(host.get<int32_t>("final_lengths"), lengths);
    EXPECT_EQ(host.get<float>("final_scores"), scores);
  }

  Host host;
  std::vector<Request> requests;
  std::vector<reference::BeamSearch> expected;

 private:
  void describeRequests() {
    const auto set = [&](const char* key, auto field) { host.set(key, columnOf(requests, field)); };
    set("repetition_penalty", &Request::repetition_penalty);
    set("presence_penalty", &Request::presence_penalty);
    set("frequency_penalty", &Request::frequency_penalty);
    set("min_length", &Request::min_new_tokens);
    set("len_penalty", &Request::length_penalty);
    set("beam_search_diversity_rate", &Request::diversity_rate);
    set("early_stopping", &Request::early_stopping);
    set("end_id", [](const Request& request) { return request.end_ids[0]; });
    const auto limit = [](const Request& request) {
      return kMaxInput + request.max_new_tokens - 1;
    };
    host.inputs.insert("sequence_limit_length", rig_.put(columnOf(requests, limit)));
    host.inputs.insert("bad_words_list", wordLists(rig_, requests, &Request::bad_words));
    host.inputs.insert("stop_words_list", wordLists(rig_, requests, &Request::stop_words));
  }

  Rig& rig_;
  int32_t width_;
  int32_t rows_;
  std::vector<ToyModel> models_;
};

TEST_P(BeamForward, RandomBatchesFollowTheReference) {
  Cases cases(1);
  int held = 0;
  for (int round = 0; round < unlessBrief(40, 6) && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    BeamBatch batch(rig_, cases, 4, cases.pick({2, 3, 5}), cases.pick({3, 12, 300}));
    const int32_t windows = cases.pick({1, 2});
    batch.host.set("local_batch_size", Ids{4 / windows});
    const int32_t last = cases.pick({kSteps - 1, kSteps - 1, kMaxInput + 3});
    for (int32_t step = kMaxInput; step <= last && !HasFailure(); ++step) {
      // Repeating a step, with what it changed put back, makes the layer rebuild its searches.
      const std::array keys{"cum_log_probs", "finished", "sequence_length"};
      std::map<const char*, Tensor> saved;
      for (const char* key : keys) saved[key] = rig_.put(batch.host.outputs.at(key));
      for (int32_t repeats = cases.oneIn(3) ? 2 : 1; repeats > 0; --repeats) {
        for (const char* key : keys) copy(batch.host.outputs.at(key), saved[key]);
        for (int32_t window = 0; window < windows; ++window) {
          batch.host.set("ite", Ids{window});
          batch.host.forward(step, batch.logits());
        }
      }
      batch.check(step);
    }
    batch.checkGather();
    for (const auto& search : batch.expected) held += search.fragile ? 0 : 1;
    rig_.clear();
  }
  EXPECT_GE(held, unlessBrief(140, 1));
}

class TwoSearches : public Host {
 public:
  explicit TwoSearches(Rig& rig) : Host(rig, 2, 4, 3, 0, 2) {
    outputs.insert("parent_ids", rig.put(Ids(12, kUnwritten)).view({3, 2, 2}));
    set("end_id", Ids{3, 3});
    want<Status>("status");
    setup();
  }
};

TEST_P(BeamForward, TheIndirectionOfAWindowFollowsItsParents) {
  TwoSearches host(rig_);
  host.set("local_batch_size", Ids{1});
  host.set("ite", Ids{1});
  std::array tables{rig_.put(Ids(6, 9)).view({1, 2, 3}), rig_.put(Ids(6, 9)).view({1, 2, 3})};
  const Row close{0, -0.1F, -9, -9};
  const Row flat{0, 0, 0, 0};
  const std::array<Rows, 3> steps{Rows(4, close), Rows{flat, flat, flat, close},
                                  Rows{flat, flat, close, flat}};
  for (int32_t step = 0; step < 3; ++step) {
    host.inputs.insert("src_cache_indirection", tables[step % 2]);
    host.outputs.insert("tgt_cache_indirection", tables[1 - step % 2]);
    host.forward(step, steps[step]);
  }
  constexpr int32_t kNone = kUnwritten;
  EXPECT_THAT(host.get<int32_t>("parent_ids"),
              ElementsAre(kNone, kNone, 0, 0, kNone, kNone, 1, 1, kNone, kNone, 0, 0));
  EXPECT_THAT(toVector<int32_t>(tables[1]), ElementsAre(1, 0, 0, 1, 0, 1));
}

TEST_P(BeamForward, ABadHistoryFailsItsRequestAlone) {
  TwoSearches host(rig_);
  const Rows rows(4, {3, 2, 1, 0});
  host.want<float>("cum_log_probs");
  host.forward(0, rows);
  host.forward(1, rows);
  copy(host.outputs.at("parent_ids").slice(0, 1), Tensor::of(Ids{0, 2, 0, 0}));
  for (const int32_t step : {1, 2}) {
    host.forward(step, rows);
    EXPECT_THAT(host.get<Status>("status"),
                ElementsAre(Status::kBadInput, Status::kBadInput,
                            step == 1 ? Status::kRunning : Status::kLength, testing::_));
  }
}

TEST_P(BeamForward, BadKeysAreRefusedByName) {
  TwoSearches host(rig_);
  const Rows rows(4, {3, 2, 1, 0});
  EXPECT_REFUSED(host.layer.gather(&host.outputs, &host.inputs), "forward");
  EXPECT_REFUSED(host.layer.setup(1, 129, nullptr), "beam_width");
  for (const char* key : {"temperature", "runtime_top_p", "runtime_min_p"}) {
    const Row half{0.5F};
    const TensorMap args{{key, Tensor::of(half)}};
    EXPECT_REFUSED(host.layer.setup(2, 2, &args), key);
  }
  EXPECT_REFUSED(host.forward(1, rows), "cum_log_probs");
  host.forward(0, rows);
  EXPECT_THAT(host.get<Status>("status"), Each(Status::kRunning));
  EXPECT_REFUSED(host.layer.gather(&host.outputs, &host.inputs), "final_ids");
  EXPECT_REFUSED(host.layer.hypotheses({2}), "request 2");
  host.outputs.insert("tgt_cache_indirection", rig_.put(Ids(4)).view({2, 2, 1}));
  EXPECT_REFUSED(host.forward(1, rows), "src_cache_indirection");
  host.inputs.insert("src_cache_indirection", rig_.put(Ids(4)).view({2, 2, 1}));
  EXPECT_REFUSED(host.forward(1, rows), "tgt_cache_indirection");
  host.outputs.insert("parent_ids", {});
  EXPECT_REFUSED(host.forward(1, rows), "parent_ids");
}

}  // namespace
}  // namespace tokendraw::test
