// Random comings and goings of requests, with a naive model of what each slot then holds.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>

#include "cases.h"
#include "reference.h"

namespace tokendraw::test {

struct ModelSlot {
  Request request;
  /// For each token of the output.
  std::vector<double> logprobs;
  std::optional<Status> failure = {};

  std::pair<Status, int32_t> ending(int32_t max_length) const {
    return failure ? std::pair(*failure, -1) : reference::ending(request, max_length);
  }
  double sum() const { return std::accumulate(logprobs.begin(), logprobs.end(), 0.0); }
  void append(int32_t token, double logprob) {
    request.output.push_back(token);
    logprobs.push_back(logprob);
  }
};

/// Makes the same calls on each of several decoders.
class Traffic {
 public:
  Traffic(Cases& cases, DecoderConfig config, std::vector<DecodeLayer*> decoders)
      : cases_(cases), config_(std::move(config)), decoders_(std::move(decoders)) {}

  std::map<int32_t, ModelSlot> slots;
  /// Applied to each new request.
  std::function<void(Request&)> adjust = [](Request&) {};

  bool running(int32_t slot) const {
    return slots.at(slot).ending(config_.max_length).first == Status::kRunning;
  }

  void change() {
    const bool room = std::ssize(slots) < config_.max_slots;
    if (slots.empty() || (room && !cases_.oneIn(3))) return add();
    const int32_t slot =
        std::next(slots.begin(), cases_.between(0, static_cast<int32_t>(slots.size()) - 1))->first;
    if (cases_.oneIn(running(slot) ? 8 : 2)) return release(slot);
    if (room && cases_.oneIn(2)) return fork(slot);
    return cases_.oneIn(2) ? rollBack(slot) : append(slot);
  }

  /// Most slots in a random order, padded to `rows`.
  Ids lineUp(size_t rows) {
    Ids order;
    for (const auto& [slot, model] : slots) {
      if (!cases_.oneIn(10)) order.push_back(slot);
    }
    order.resize(rows, kPaddingRow);
    std::ranges::shuffle(order, std::mt19937(cases_.bits()));
    return order;
  }

  /// Brings the model up to date with a step's result.
  void record(int32_t slot, const Result& result) {
    if (slot == kPaddingRow || !running(slot)) return;
    if (result.status == Status::kNoCandidate || result.status == Status::kInvalidLogits) {
      slots.at(slot).failure = result.status;
    } else {
      slots.at(slot).append(result.token, std::isnan(result.logprob) ? 0 : result.logprob);
    }
  }

 private:
  int32_t lowestFree() const {
    int32_t slot = 0;
    while (slots.contains(slot)) ++slot;
    return slot;
  }

  void add() {
    Request request = cases_.request(config_.vocab_size, config_.max_length);
    adjust(request);
    const int32_t slot = lowestFree();
    for (DecodeLayer* decoder : decoders_)
      EXPECT_EQ(decoder->add(request, config_.stream).index, slot);
    slots[slot] = {request, std::vector<double>(request.output.size())};
  }

  void release(int32_t slot) {
    for (DecodeLayer* decoder : decoders_) decoder->release({slot}, config_.stream);
    slots.erase(slot);
  }

  void fork(int32_t slot) {
    const uint64_t seed = cases_.bits();
    const int32_t child = lowestFree();
    for (DecodeLayer* decoder : decoders_)
      EXPECT_EQ(decoder->fork({slot}, seed, config_.stream).index, child);
    slots[child] = slots.at(slot);
    slots[child].request.seed = seed;
  }

  void rollBack(int32_t slot) {
    ModelSlot& model = slots.at(slot);
    const int32_t count =
        cases_.between(0, std::min(5, static_cast<int32_t>(model.logprobs.size())));
    for (DecodeLayer* decoder : decoders_) decoder->rollBack({slot}, count, config_.stream);
    model.logprobs.resize(model.logprobs.size() - count);
    model.request.output.resize(model.logprobs.size());
    model.failure.reset();
  }

  void append(int32_t slot) {
    const Ids tokens = cases_.ids(cases_.between(0, 5), config_.vocab_size);
    for (DecodeLayer* decoder : decoders_) decoder->append({slot}, tokens, config_.stream);
    for (const int32_t token : tokens) {
      if (running(slot)) slots.at(slot).append(token, 0);
    }
  }

  Cases& cases_;
  DecoderConfig config_;
  std::vector<DecodeLayer*> decoders_;
};

/// Random masks for a step, some rows having none.
struct StepMasks {
  StepMasks(Cases& cases, size_t rows, int32_t vocab_size) {
    for (size_t i = 0; i < kCount; ++i) words.append_range(cases.mask(vocab_size));
    for (size_t row = 0; row < rows; ++row)
      of_row.push_back(cases.oneIn(3) ? cases.between(0, kCount - 1) : -1);
  }

  Tensor tensor() const { return Tensor::of(words).view({kCount, std::ssize(words) / kCount}); }
  std::vector<uint32_t> maskOfRow(size_t row) const {
    return of_row[row] < 0 ? std::vector<uint32_t>()
                           : toVector<uint32_t>(tensor().slice(of_row[row], 1));
  }

  static constexpr int32_t kCount = 4;
  std::vector<uint32_t> words;
  Ids of_row;
};

}  // namespace tokendraw::test
