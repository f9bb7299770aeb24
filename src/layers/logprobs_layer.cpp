#include "layers/layer.h"

namespace tokendraw {
namespace {

class LogprobsLayer final : public Layer {
  void admit(const Request& request, SlotImage& image) const override {
    requireNotNegative("top_logprobs", request.top_logprobs);
    requireRoom("top_logprobs", request.top_logprobs, "max_top_logprobs",
                image.config().max_top_logprobs);
    image.record.logprobs = request.logprobs || request.top_logprobs > 0;
    image.record.top_logprobs = request.top_logprobs;
  }
};

}  // namespace

std::unique_ptr<Layer> makeLogprobsLayer() { return std::make_unique<LogprobsLayer>(); }

}  // namespace tokendraw
