#include "layers/layer.h"

namespace tokendraw {
namespace {

class TopKLayer final : public Layer {
 public:
  explicit TopKLayer(bool enabled) : enabled_(enabled) {}

 private:
  void admit(const Request& request, SlotImage& image) const override {
    image.record.sampling.setTopK(checked("top_k", request.top_k), image.config().vocab_size);
  }

  void setup(SetupArgs& args, int32_t row, kernels::BatchRecord& record) const override {
    const int64_t top_k = args.find<int64_t>("runtime_top_k", row).value_or(0);
    record.sampling.setTopK(checked("runtime_top_k", top_k), args.vocabSize());
  }

  int64_t checked(std::string_view field, int64_t top_k) const {
    requireTopK(field, top_k);
    require(enabled_ || top_k <= 0, field, " is ", top_k, ", and this layer has no top-k");
    return top_k;
  }

  bool enabled_;
};

}  // namespace

std::unique_ptr<Layer> makeTopKLayer(bool enabled) { return std::make_unique<TopKLayer>(enabled); }

}  // namespace tokendraw
