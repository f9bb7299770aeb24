// Workloads with no masks, words or biases, through the C interface.
#include "calls_base.h"
#include "tokendraw/c_api.h"

namespace bench {
namespace {

using namespace tokendraw;

void check(td_result result) {
  if (result != TD_OK) throw std::runtime_error(td_last_error());
}

class CCalls : public CallsBase {
 protected:
  CCalls(const Workload& workload, const CallSetup& setup) : CallsBase(workload, setup) {
    c_outputs_.size = sizeof c_outputs_;
    c_outputs_.rows = setup.batch;
    c_outputs_.tokens = outputs_.tokens.data<int32_t>();
    c_outputs_.status = reinterpret_cast<td_status*>(outputs_.status.data<Status>());
  }

  td_device device() const {
    return setup_.device == Device::kCuda ? TD_DEVICE_CUDA : TD_DEVICE_CPU;
  }

  td_logits logitsOf(const Tensor& logits) const {
    const td_type type = logits.type() == DataType::kFp32   ? TD_TYPE_FP32
                         : logits.type() == DataType::kFp16 ? TD_TYPE_FP16
                                                            : TD_TYPE_BF16;
    return {logits.raw(), type, device(), setup_.batch, setup_.vocab_size};
  }

  td_outputs c_outputs_{};
};

class CSampleCalls final : public CCalls {
 public:
  CSampleCalls(const Workload& workload, const CallSetup& setup)
      : CCalls(workload, setup), device_seeds_(upload(seeds_)) {
    check(td_sample_params_init(&params_, sizeof params_));
    params_.threads = 1;
    params_.temperature = requests_[0].temperature;
    params_.top_k = requests_[0].top_k;
    params_.top_p = requests_[0].top_p;
    params_.min_p = requests_[0].min_p;
  }

  void run(int32_t set, const Tensor& logits) override {
    const td_logits rows = logitsOf(logits);
    params_.seeds = rowsOfSet(device_seeds_.tensor(), set).data<uint64_t>();
    ++params_.position;
    check(td_sample(&rows, &params_, &c_outputs_, setup_.stream));
  }

 private:
  Buffer device_seeds_;
  td_sample_params params_{};
};

class CStepCalls final : public CCalls {
 public:
  CStepCalls(const Workload& workload, const CallSetup& setup) : CCalls(workload, setup) {
    td_decoder_config config;
    check(td_decoder_config_init(&config, sizeof config));
    config.device = device();
    config.vocab_size = setup.vocab_size;
    config.max_slots = setup.sets * setup.batch;
    config.max_length = historyLength() + kMaxCalls + 1;
    config.stream = setup.stream;
    config.threads = 1;
    td_decoder* made = nullptr;
    check(td_decoder_create(&config, &made));
    decoder_.reset(made);
    std::vector<int32_t> slots(seeds_.size());
    for (size_t i = 0; i < slots.size(); ++i)
      slots[i] = add(requests_[i % requests_.size()], seeds_[i]);
    slots_ = upload(slots);
  }

  void run(int32_t set, const Tensor& logits) override {
    td_step_inputs inputs{};
    inputs.size = sizeof inputs;
    inputs.logits = logitsOf(logits);
    inputs.slots = rowsOfSet(slots_.tensor(), set).data<int32_t>();
    check(td_decoder_step(decoder_.get(), &inputs, &c_outputs_, setup_.stream));
  }

 private:
  int32_t add(const Request& from, uint64_t seed) {
    td_request request;
    check(td_request_init(&request, sizeof request));
    request.prompt = {from.prompt.data(), from.prompt.size()};
    request.output = {from.output.data(), from.output.size()};
    request.has_seed = true;
    request.seed = seed;
    request.temperature = from.temperature;
    request.top_k = from.top_k;
    request.top_p = from.top_p;
    request.min_p = from.min_p;
    request.repetition_penalty = from.repetition_penalty;
    request.presence_penalty = from.presence_penalty;
    request.frequency_penalty = from.frequency_penalty;
    int32_t slot = 0;
    check(td_decoder_add(decoder_.get(), &request, setup_.stream, &slot));
    return slot;
  }

  std::unique_ptr<td_decoder, void (*)(td_decoder*)> decoder_{nullptr, td_decoder_destroy};
  Buffer slots_;
};

}  // namespace

std::unique_ptr<Calls> makeCSampleCalls(const Workload& workload, const CallSetup& setup) {
  return std::make_unique<CSampleCalls>(workload, setup);
}

std::unique_ptr<Calls> makeCStepCalls(const Workload& workload, const CallSetup& setup) {
  return std::make_unique<CStepCalls>(workload, setup);
}

}  // namespace bench
