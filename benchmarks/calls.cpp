#include "calls.h"

#include <algorithm>
#include <random>

#include "calls_base.h"

namespace bench {
namespace {

using namespace tokendraw;

std::vector<uint32_t> makeMasks(Allowed allowed, const Shape& shape, int32_t vocab_size) {
  std::vector<uint32_t> words(shape.elements(), allowed == Allowed::kFive ? 0 : ~0U);
  std::mt19937 random(1);
  if (allowed == Allowed::kHalf) {
    std::ranges::generate(words, random);
    return words;
  }
  for (int64_t flip = 0; flip < 5 * shape[0]; ++flip) {
    const auto token = static_cast<int64_t>(random() % vocab_size);
    words[flip / 5 * shape[1] + token / 32] ^= 1U << token % 32;
  }
  return words;
}

class SampleCalls final : public CallsBase {
 public:
  SampleCalls(const Workload& workload, const CallSetup& setup)
      : CallsBase(workload, setup), device_seeds_(upload(seeds_)) {}

  void run(int32_t set, const Tensor& logits) override {
    const Request& request = requests_[0];
    sample(logits,
           {.temperature = request.temperature,
            .top_k = request.top_k,
            .top_p = request.top_p,
            .min_p = request.min_p,
            .seed = rowsOfSet(device_seeds_.tensor(), set),
            .position = position_++,
            .threads = 1},
           outputs_, setup_.stream);
  }

 private:
  Buffer device_seeds_;
  int64_t position_ = 0;
};

class StepCalls : public CallsBase {
 public:
  StepCalls(const Workload& workload, const CallSetup& setup)
      : CallsBase(workload, setup),
        decoder_({.device = setup.device,
                  .vocab_size = setup.vocab_size,
                  .max_slots = setup.sets * setup.batch * width_,
                  .max_length = historyLength() + kMaxCalls + 1,
                  .max_drafts = kDrafts,
                  .stream = setup.stream,
                  .threads = 1}) {
    std::vector<int32_t> slots;
    for (size_t i = 0; i < seeds_.size(); ++i) {
      Request& request = requests_[i % requests_.size()];
      request.seed = seeds_[i];
      if (request.top_logprobs > 0) outputs_ = buffers_.outputs();
      slots.insert(slots.end(), width_, decoder_.add(request, setup.stream).index);
    }
    slots_ = upload(slots);
    if (workload.allowed == Allowed::kNoMask) return;
    const Shape shape{static_cast<int64_t>(slots.size()), (setup.vocab_size + 31) / 32};
    const auto words = makeMasks(workload.allowed, shape, setup.vocab_size);
    masks_ = clone(Tensor::of(words).view(shape), allocator_, setup.stream);
  }

  void run(int32_t set, const Tensor& logits) override {
    const int64_t rows = logits.shape()[0];
    decoder_.step(
        {logits, slots_.tensor().slice(set * rows, rows), rowsOfSet(masks_.tensor(), set)},
        outputs_, setup_.stream);
  }

 protected:
  DynamicDecodeLayer decoder_;
  Buffer slots_;
  Buffer masks_;
};

/// For rejection sampling, the drafter's rows follow the target's in `logits` and have nothing to
/// do with them, so nearly every row needs its correction. Token match gets its drafts from the
/// target's own rows, at a set's first call; later calls are at other positions, with other clocks.
class VerifyCalls final : public StepCalls {
 public:
  VerifyCalls(const Workload& workload, const CallSetup& setup, bool by_rejection)
      : StepCalls(workload, setup),
        by_rejection_(by_rejection),
        drafts_(allocator_, DataType::kInt32, {std::ssize(seeds_), kDrafts}, setup.stream),
        tokens_(allocator_, DataType::kInt32, {int64_t{setup.batch} * (kDrafts + 1)}, setup.stream),
        drafted_(setup.sets) {}

  void run(int32_t set, const Tensor& logits) override {
    const int64_t batch = setup_.batch;
    const int64_t vocab_size = setup_.vocab_size;
    VerifyInputs inputs{logits.view({batch, kDrafts + 1, vocab_size}),
                        rowsOfSet(slots_.tensor(), set), rowsOfSet(drafts_.tensor(), set)};
    if (by_rejection_)
      inputs.draft_logits = logits.view({batch, kDrafts, vocab_size}, inputs.logits.elements());
    if (!drafted_[set]) draft(inputs);
    drafted_[set] = true;
    decoder_.verify(inputs, {{tokens_.tensor()}, outputs_.tokens, outputs_.status}, setup_.stream);
  }

 private:
  void draft(const VerifyInputs& inputs) {
    const Tensor& source = by_rejection_ ? inputs.draft_logits : inputs.logits;
    const Buffer rows(allocator_, source.type(), {setup_.batch, setup_.vocab_size}, setup_.stream);
    for (int32_t index = 0; index < kDrafts; ++index) {
      for (int32_t request = 0; request < setup_.batch; ++request) {
        copy(rows.tensor().slice(request, 1),
             source.slice(request, 1).view({setup_.vocab_size}, int64_t{index} * setup_.vocab_size),
             setup_.stream);
      }
      decoder_.draft({rows.tensor(), inputs.slots, inputs.drafts, index}, setup_.stream);
    }
  }

  bool by_rejection_;
  Buffer drafts_;
  Buffer tokens_;
  std::vector<bool> drafted_;
};

/// Each set has a layer of its own.
class ForwardCalls final : public CallsBase {
 public:
  ForwardCalls(const Workload& workload, const CallSetup& setup)
      : CallsBase(workload, setup),
        prompt_length_(static_cast<int32_t>(requests_[0].prompt.size())),
        steps_(setup.sets, historyLength()) {
    const int64_t batch = int64_t{setup.batch} * width_;
    const Shape shape{historyLength() + kMaxCalls, setup.batch, width_};
    std::vector<int32_t> ids(shape.elements());
    for (int64_t row = 0; row < batch; ++row) {
      const Request& request = requests_[row / width_ % requests_.size()];
      int64_t step = 0;
      for (const int32_t id : request.prompt) ids[step++ * batch + row] = id;
      for (const int32_t id : request.output) ids[step++ * batch + row] = id;
    }
    const Buffer history = clone(Tensor::of(ids).view(shape), allocator_, setup.stream);

    const Request& request = requests_[0];
    const auto one = [](const auto& value) { return Tensor(Place::kHost, {1}, &value); };
    for (int32_t set = 0; set < setup.sets; ++set) {
      const TensorMap args{{"runtime_top_k", one(request.top_k)},
                           {"runtime_top_p", one(request.top_p)},
                           {"runtime_min_p", one(request.min_p)},
                           {"temperature", one(request.temperature)},
                           {"repetition_penalty", one(request.repetition_penalty)},
                           {"presence_penalty", one(request.presence_penalty)},
                           {"frequency_penalty", one(request.frequency_penalty)},
                           {"early_stopping", one(request.early_stopping)},
                           {"random_seed", rowsOfSet(Tensor::of(seeds_), set)}};
      layers_.emplace_back(setup.vocab_size, setup.vocab_size, setup.vocab_size - 1, setup.stream,
                           allocator_);
      layers_.back().setup(setup.batch, width_, &args);
      output_ids_.push_back(clone(history.tensor(), allocator_, setup.stream));
    }
    if (width_ > 1) parent_ids_ = clone(history.tensor(), allocator_, setup.stream);
  }

  void run(int32_t set, const Tensor& logits) override {
    const TensorMap inputs{{"logits", logits},
                           {"step", {Place::kHost, {1}, &steps_[set]}},
                           {"max_input_length", {Place::kHost, {1}, &prompt_length_}}};
    TensorMap outputs{{"output_ids", output_ids_[set].tensor()},
                      {"parent_ids", parent_ids_.tensor()},
                      {"status", outputs_.status}};
    layers_[set].forward(&outputs, &inputs);
    ++steps_[set];
  }

 private:
  int32_t prompt_length_;
  std::vector<int32_t> steps_;
  std::vector<DynamicDecodeLayer> layers_;
  std::vector<Buffer> output_ids_;
  Buffer parent_ids_;
};

}  // namespace

std::unique_ptr<Calls> makeCalls(const std::string& interface, const Workload& workload,
                                 const CallSetup& setup) {
  if (interface == "sample") return std::make_unique<SampleCalls>(workload, setup);
  if (interface == "step") return std::make_unique<StepCalls>(workload, setup);
  if (interface == "c_sample") return makeCSampleCalls(workload, setup);
  if (interface == "c_step") return makeCStepCalls(workload, setup);
  if (interface == "forward") return std::make_unique<ForwardCalls>(workload, setup);
  return std::make_unique<VerifyCalls>(workload, setup, interface == "reject");
}

}  // namespace bench
