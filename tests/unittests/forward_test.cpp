// The TensorMap front.
#include <cmath>
#include <set>

#include "support/cases.h"
#include "support/map_host.h"
#include "support/reference.h"

namespace tokendraw::test {
namespace {

using testing::Each;
using testing::ElementsAre;

TEST_ON_EACH_BACKEND(Forward);

TEST_P(Forward, EachRowFollowsItsOwnKAndP) {
  const int32_t steps = unlessBrief(700, 100);
  Host host(rig_, 7, 6, steps, 2);
  host.set("runtime_top_k", std::vector<uint32_t>{2, 0, 2, 2, 1, 0, 0});
  host.set("runtime_top_p", Row{0, 0.3F, 0.3F, 0.5F, 0.9F, 0, 0.5F});
  host.set("random_seed", std::vector<int64_t>{5});
  host.setup();
  std::vector counts(7, std::vector<int64_t>(6));
  for (int32_t step = 0; step < steps; ++step) {
    const Ids tokens = host.forward(step, Rows(7, logsOf({0.4F, 0.3F, 0.2F, 0.1F, 0, 0})));
    for (size_t row = 0; row < tokens.size(); ++row) ++counts[row].at(tokens[row]);
    ASSERT_EQ(tokens[0], tokens[6]) << "equal seeds and equal kept sets";
  }
  EXPECT_TRUE(reference::fits(counts[0], {4.0 / 7, 3.0 / 7, 0, 0, 0, 0}));
  for (size_t row = 1; row < 6; ++row) EXPECT_EQ(counts[row][0], steps) << row;
}

TEST_P(Forward, AMicroBatchTouchesOnlyItsRows) {
  Host host(rig_, 6, 4, 200);
  host.set("runtime_top_k", Ids{1, 1, 2, 0, 1, 1});
  host.set("runtime_top_p", Row{0, 0, 0, 0.3F, 0, 0});
  host.set("random_seed", Ids{3});
  host.set("ite", Ids{1});
  host.set("local_batch_size", std::vector<uint32_t>{2});
  host.want<int32_t>("sequence_length");
  host.setup();
  std::set<Ids> seen;
  for (int32_t step = 0; step < 50; ++step)
    seen.insert(host.forward(step, Rows(6, logsOf({0.4F, 0.3F, 0.2F, 0.1F}))));
  constexpr int32_t kNo = kUnwritten;
  EXPECT_THAT(seen, ElementsAre(Ids{kNo, kNo, 0, 0, kNo, kNo}, Ids{kNo, kNo, 1, 0, kNo, kNo}));
  EXPECT_THAT(host.get<int32_t>("sequence_length"), ElementsAre(0, 0, 50, 50, 0, 0));
}

/// Sets a host up for requests, which lose what this front does not have.
void describeRequests(Host& host, Rig& rig, Cases& cases, std::vector<Request>& requests,
                      int32_t vocab_size, int32_t max_input_length) {
  for (Request& request : requests) {
    request = cases.request(vocab_size, 4 * max_input_length);
    request.output.clear();
    request.logit_bias.clear();
    request.no_repeat_ngram_size = 0;
    request.end_ids = {cases.id(vocab_size)};
    request.max_new_tokens = cases.between(1, 40);
    if (request.top_p == 0) request.top_p = 0.01F;
  }
  host.set("temperature", columnOf(requests, &Request::temperature));
  host.set("runtime_top_k", columnOf(requests, &Request::top_k));
  host.set("runtime_top_p", columnOf(requests, &Request::top_p));
  host.set("runtime_min_p", columnOf(requests, &Request::min_p));
  host.set("repetition_penalty", columnOf(requests, &Request::repetition_penalty));
  host.set("presence_penalty", columnOf(requests, &Request::presence_penalty));
  host.set("frequency_penalty", columnOf(requests, &Request::frequency_penalty));
  host.set("min_length", columnOf(requests, &Request::min_new_tokens));
  host.set("random_seed",
           columnOf(requests, [](const Request& request) { return request.seed.value_or(0); }));
  host.set("max_input_length", Ids{max_input_length});
  const Ids end_ids = columnOf(requests, [](const Request& request) { return request.end_ids[0]; });
  host.set("end_id", end_ids);
  if (cases.oneIn(2)) host.inputs.insert("end_id", rig.put(end_ids));
  host.inputs.insert("input_lengths", rig.put(columnOf(requests, [](const Request& request) {
    return static_cast<int32_t>(request.prompt.size());
  })));
  host.inputs.insert("sequence_limit_length",
                     rig.put(columnOf(requests, [&](const Request& request) {
                       return max_input_length + request.max_new_tokens - 1;
                     })));
  host.inputs.insert("bad_words_list", wordLists(rig, requests, &Request::bad_words));
  host.inputs.insert("stop_words_list", wordLists(rig, requests, &Request::stop_words));
  for (int32_t step = 0; step < max_input_length; ++step) {
    const Ids ids = columnOf(requests, [&](const Request& request) {
      return step < std::ssize(request.prompt) ? request.prompt[step] : 1;
    });
    copy(host.idsAt(step), Tensor::of(ids));
  }
}

TEST_P(Forward, MatchesTheReferenceOnRandomBatches) {
  constexpr int32_t kBatch = 12;
  constexpr int32_t kInput = 9;
  constexpr int32_t kSteps = 25;
  Cases cases(1);
  for (const int32_t vocab_size : {9, 300, 1031, unlessBrief(9000, 4100)}) {
    const DataType type = cases.layout().type;
    Host host(rig_, kBatch, vocab_size, kInput + kSteps, 3);
    std::vector<Request> requests(kBatch);
    describeRequests(host, rig_, cases, requests, vocab_size, kInput);
    const Row bias = cases.chattyRow(vocab_size, type);
    host.inputs.insert("embedding_bias", rig_.logits({bias}, {type, 3}));
    host.want<uint8_t>("finished");
    host.want<int32_t>("sequence_length");
    host.want<Status>("status");
    host.want<float>("cum_log_probs");
    host.outputs.insert("output_log_probs",
                        rig_.put(Row(size_t{kSteps} * kBatch)).view({kSteps, kBatch, 1}));
    host.setup();

    std::vector<double> sums(kBatch);
    for (int32_t step = 0; step < kSteps; ++step) {
      // A new setup forgets the state, which must then come back from output_ids.
      if (step == 17) host.setup();
      Rows rows(kBatch);
      for (Row& row : rows) row = cases.chattyRow(vocab_size, type);
      const std::vector<uint8_t> finished = host.get<uint8_t>("finished");
      const Ids tokens = host.forward(kInput + step, rows, type);
      for (int32_t row = 0; row < kBatch; ++row) {
        Request& request = requests[row];
        const Row values = reference::process(rows[row], request, bias);
        if (finished[row] != 0 || reference::order(values).empty()) {
          ASSERT_EQ(tokens[row], request.end_ids[0]);
          ASSERT_EQ(host.get<uint8_t>("finished")[row], 1);
          continue;
        }
        ASSERT_TRUE(reference::allowsToken(tokens[row], values, request)) << describe(request);
        request.output.push_back(tokens[row]);
        const Status status = reference::ending(request, 1000).first;
        ASSERT_EQ(host.get<Status>("status")[row], status);
        ASSERT_EQ(host.get<uint8_t>("finished")[row], status != Status::kRunning ? 1 : 0);
        const double logprob = request.temperature > 0
                                   ? reference::logSoftmax(values, request.temperature)[tokens[row]]
                                   : 0;
        sums[row] += logprob;
        ASSERT_NEAR(host.get<float>("output_log_probs")[step * kBatch + row], logprob, 1e-4);
      }
    }
    for (int32_t row = 0; row < kBatch; ++row) {
      EXPECT_NEAR(host.get<float>("cum_log_probs")[row], sums[row], 1e-3);
      EXPECT_EQ(host.get<int32_t>("sequence_length")[row], requests[row].output.size());
    }
  }
}

TEST_P(Forward, PenaltiesAreRebuiltWhenTheStepJumps) {
  Host host(rig_, 1, 3, 8);
  host.set("presence_penalty", Row{10});
  host.setup();
  const Rows rows{{3, 2, 1}};
  EXPECT_EQ(host.forward(0, rows), Ids{0});
  EXPECT_EQ(host.forward(1, rows), Ids{1});
  EXPECT_EQ(host.forward(1, rows), Ids{1});
  fill(host.idsAt(0), 1);
  fill(host.idsAt(2), 2);
  EXPECT_EQ(host.forward(3, rows), Ids{0});
}

TEST_P(Forward, TopPDecaysAndResets) {
  Host host(rig_, 200, 4, 8);
  std::vector<uint64_t> seeds(200);
  std::ranges::generate(seeds, std::mt19937_64(1));
  host.set("random_seed", seeds);
  host.set("runtime_top_p", Row{0.8F});
  host.set("top_p_min", Row{0.45F});
  host.inputs.insert("top_p_decay", rig_.put(Row(200, 0.5F)));
  host.inputs.insert("top_p_reset_ids", rig_.put(Ids{3}));
  host.setup();
  const Rows rows(200, logsOf({0.4F, 0.3F, 0.2F, 0.1F}));
  const auto kept_at = [&](int32_t step) { return std::ranges::max(host.forward(step, rows)) + 1; };
  EXPECT_EQ(kept_at(0), 3);
  EXPECT_EQ(kept_at(1), 2);
  EXPECT_EQ(kept_at(2), 2);
  EXPECT_THAT(host.forward(3, Rows(200, {0, 0, 0, 50})), Each(3));
  EXPECT_EQ(kept_at(4), 3);
  EXPECT_EQ(kept_at(4), 3) << "after a jump, p comes from the history";
  EXPECT_EQ(kept_at(5), 2);
}

TEST_P(Forward, ShouldStopOnceEveryRowHasFinished) {
  Host host(rig_, 2, 3, 8);
  bool should_stop = true;
  host.outputs.insert("should_stop", {Place::kHost, {1}, &should_stop});
  host.setup();
  host.forward(0, Rows(2, {9, 0, 0}));
  EXPECT_FALSE(should_stop) << "without `finished`, no row finishes";
  host.want<uint8_t>("finished");
  host.want<Status>("status");
  EXPECT_THAT(host.forward(1, {{9, 0, 0}, {0, 9, 0}}), ElementsAre(0, 1));
  EXPECT_FALSE(should_stop);
  EXPECT_THAT(host.forward(2, {{0, 9, 0}, {0, kNan, 0}}), ElementsAre(0, 0));
  EXPECT_TRUE(should_stop);
  EXPECT_THAT(host.get<Status>("status"), ElementsAre(Status::kEndId, Status::kInvalidLogits));
}

TEST_P(Forward, BadValuesInTensorsFailOnlyTheirRow) {
  Host host(rig_, 6, 3, 4);
  host.set("repetition_penalty", Row{1.1F});
  host.set("max_input_length", Ids{1});
  copy(host.idsAt(0), Tensor::of(Ids{0, 3, 0, 0, 0, 0}));
  host.inputs.insert("input_lengths", rig_.put(Ids{1, 1, 2, 1, 1, 1}));
  host.inputs.insert("bad_words_list",
                     rig_.put(Ids{0, -1, 0, -1, 0, -1, 3, 1, 0, 2, 1, 1}).view({6, 2, 1}));
  host.want<Status>("status");
  host.setup();
  EXPECT_THAT(host.forward(1, Rows(6, {0, 9, 5})), ElementsAre(1, 0, 0, 0, 0, 2));
  using enum Status;
  EXPECT_THAT(host.get<Status>("status"),
              ElementsAre(kRunning, kBadInput, kBadInput, kBadInput, kBadInput, kRunning));

  host.inputs.insert("bad_words_list", rig_.put(Ids{1, 1}).view({2, 1}));
  EXPECT_EQ(host.forward(1, Rows(6, {0, 9, 5}))[0], 2) << "one list may serve all rows";
}

TEST_P(Forward, EndIdsAreCheckedOnlyWhenNeeded) {
  Host host(rig_, 1, 3, 4);
  host.set("end_id", Ids{99});
  host.setup();
  EXPECT_EQ(host.forward(0, {{0, 1, 0}}), Ids{1});
  host.want<uint8_t>("finished");
  EXPECT_REFUSED(host.forward(1, {{0, 1, 0}}), "end_id");
}

TEST_P(Forward, AnUnknownKeyIsLoggedOnce) {
  Host host(rig_, 1, 3, 4);
  host.set("colour", Ids{1});
  host.setup();
  host.forward(0, {{0, 1, 0}});
  EXPECT_THAT(host.messages, ElementsAre(testing::HasSubstr("colour")));
}

TEST_P(Forward, RefusesByKey) {
  Host host(rig_, 2, 3, 4);
  const Rows rows(2, {0, 1, 0});
  EXPECT_REFUSED(host.forward(0, rows), "setup first");
  EXPECT_REFUSED(host.layer.setup(0, 1, nullptr), "batch_size");
  host.setup();
  host.forward(0, rows);

  const auto expect_refused = [&](TensorMap& map, const std::string& key, const Tensor& tensor) {
    const Tensor before = map.find(key);
    map.insert(key, tensor);
    EXPECT_REFUSED(host.setup(); host.layer.forward(&host.outputs, &host.inputs), key);
    map.insert(key, before);
  };
  const Row three_floats{1, 1, 1};
  const Row negative{-1};
  const Ids large{4};
  expect_refused(host.inputs, "temperature", Tensor::of(three_floats));
  expect_refused(host.inputs, "runtime_top_k", Tensor::of(negative));
  for (const char* key :
       {"temperature", "runtime_top_p", "runtime_min_p", "repetition_penalty", "top_p_decay"}) {
    expect_refused(host.inputs, key, Tensor::of(negative));
  }
  for (const char* key :
       {"step", "max_input_length", "ite", "local_batch_size", "top_p_reset_ids"}) {
    expect_refused(host.inputs, key, Tensor::of(large));
  }
  for (const char* key : {"logits", "embedding_bias", "input_lengths", "sequence_limit_length",
                          "stop_words_list", "bad_words_list"}) {
    expect_refused(host.inputs, key, rig_.put(Row(5)));
  }
  for (const char* key : {"output_ids", "finished", "sequence_length", "cum_log_probs",
                          "output_log_probs", "status", "should_stop"}) {
    expect_refused(host.outputs, key, rig_.put(Ids(5)));
  }
  expect_refused(host.inputs, "logits", {});
  expect_refused(host.inputs, "step", {});
  expect_refused(host.inputs, "step", {Place::kDevice, {1}, large.data()});
  expect_refused(host.outputs, "output_ids", {});
  EXPECT_THAT(host.forward(1, rows), Each(1));
}

}  // namespace
}  // namespace tokendraw::test
