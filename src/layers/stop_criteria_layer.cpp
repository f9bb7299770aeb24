// End ids, stop words and the limits on length.
#include <algorithm>

#include "layers/layer.h"

namespace tokendraw {
namespace {

class StopCriteriaLayer final : public Layer {
  void admit(const Request& request, SlotImage& image) const override {
    const DecoderConfig& config = image.config();
    kernels::SlotRecord& record = image.record;
    requireRoom("end_ids", request.end_ids.size(), "max_end_ids", config.max_end_ids);
    record.end_ids = image.appendIds("end_ids", request.end_ids);
    record.stop_words = image.appendWords("stop_words", request.stop_words);

    requireNotNegative("min_new_tokens", request.min_new_tokens);
    require(request.max_new_tokens >= 1, "max_new_tokens must be at least 1, got ",
            request.max_new_tokens);
    requireRoom("prompt with one new token", request.prompt.size() + 1, "max_length",
                config.max_length);
    requireRoom("output with the prompt", request.prompt.size() + request.output.size(),
                "max_length", config.max_length);
    record.min_new_tokens = request.min_new_tokens;
    record.max_new_tokens = std::min(
        request.max_new_tokens, config.max_length - static_cast<int32_t>(request.prompt.size()));
  }

  void setup(SetupArgs& args, int32_t row, kernels::BatchRecord& record) const override {
    const int64_t min_length = args.find<int64_t>("min_length", row).value_or(0);
    requireWithin("min_length", min_length, 0, kernels::kLargestInt);
    record.min_length = static_cast<int32_t>(min_length);
  }
};

}  // namespace

std::unique_ptr<Layer> makeStopCriteriaLayer() { return std::make_unique<StopCriteriaLayer>(); }

}  // namespace tokendraw
