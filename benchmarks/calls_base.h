// The requests, seeds and outputs that every interface's calls start from.
#pragma once

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "calls.h"

namespace bench {

class CallsBase : public Calls {
 public:
  CallsBase(const Workload& workload, const CallSetup& setup)
      : setup_(setup),
        allocator_(placeOf(setup.device)),
        width_(workload.beam_width),
        buffers_(setup.device, setup.batch * width_, 5, setup.stream),
        seeds_(static_cast<size_t>(setup.sets) * setup.batch),
        requests_(std::min<size_t>(seeds_.size(), kDistinctRequests)) {
    std::ranges::iota(seeds_, uint64_t{1});
#pragma omp parallel for
    for (size_t i = 0; i < requests_.size(); ++i) {
      requests_[i] = workload.request(static_cast<int32_t>(i), setup.vocab_size);
    }
    outputs_ = {.tokens = buffers_.outputs().tokens, .status = buffers_.outputs().status};
    if (width_ > 1) outputs_.parents = buffers_.outputs().parents;
  }

  void requireDrawn() const override {
    for (const tokendraw::Status status :
         tokendraw::toVector<tokendraw::Status>(outputs_.status, setup_.stream)) {
      if (status != tokendraw::Status::kRunning)
        throw std::runtime_error(std::string("a row gave ") + nameOf(status));
    }
  }

 protected:
  /// Sets beyond the first few repeat these requests under other seeds, to keep set-up short.
  static constexpr int32_t kDistinctRequests = 256;

  template <class T>
  tokendraw::Buffer upload(const std::vector<T>& values) {
    return clone(tokendraw::Tensor::of(values), allocator_, setup_.stream);
  }

  tokendraw::Tensor rowsOfSet(const tokendraw::Tensor& all, int32_t set) const {
    return all.slice(int64_t{set} * setup_.batch, setup_.batch);
  }

  int32_t historyLength() const {
    return static_cast<int32_t>(requests_[0].prompt.size() + requests_[0].output.size());
  }

  CallSetup setup_;
  tokendraw::Allocator allocator_;
  int32_t width_;
  tokendraw::OutputBuffers buffers_;
  tokendraw::Outputs outputs_;
  std::vector<uint64_t> seeds_;
  std::vector<tokendraw::Request> requests_;
};

std::unique_ptr<Calls> makeCSampleCalls(const Workload& workload, const CallSetup& setup);
std::unique_ptr<Calls> makeCStepCalls(const Workload& workload, const CallSetup& setup);

}  // namespace bench
