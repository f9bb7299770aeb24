// The filters by probability: top-p, its decay, and min-p.
#include "layers/layer.h"

namespace tokendraw {
namespace {

class TopPLayer final : public Layer {
 public:
  explicit TopPLayer(bool enabled) : enabled_(enabled) {}

 private:
  void admit(const Request& request, SlotImage& image) const override {
    image.record.sampling.top_p = checked("top_p", request.top_p, 1);
    image.record.sampling.setMinP(checked("min_p", request.min_p, 0));
  }

  void setup(SetupArgs& args, int32_t row, kernels::BatchRecord& record) const override {
    const auto read = [&](std::string_view key, float off) {
      return checked(key, args.find<float>(key, row).value_or(off), off);
    };
    record.sampling.setMinP(read("runtime_min_p", 0));
    kernels::TopPDecay decay{.factor = read("top_p_decay", 1), .least = read("top_p_min", 0)};
    const int64_t reset_id = args.find<int64_t>("top_p_reset_ids", row).value_or(-1);
    if (reset_id != -1) requireId("top_p_reset_ids", reset_id, args.vocabSize());
    decay.reset_id = static_cast<int32_t>(reset_id);

    const float top_p = args.find<float>("runtime_top_p", row).value_or(0);
    if (top_p == 0) {
      // Here 0 turns top-p off, unless top-k is off too: that is greedy.
      const bool top_k = args.find<int64_t>("runtime_top_k", row).value_or(0) > 0;
      record.sampling.top_p = top_k ? 1 : 0;
      return;
    }
    record.sampling.top_p = decay.initial = checked("runtime_top_p", top_p, 1);
    record.decay = decay;
  }

  float checked(std::string_view field, float value, float off) const {
    requireProbability(field, value);
    require(enabled_ || value == off, field, " is ", value,
            ", and this layer has no top-p or min-p");
    return value;
  }

  bool enabled_;
};

}  // namespace

std::unique_ptr<Layer> makeTopPLayer(bool enabled) { return std::make_unique<TopPLayer>(enabled); }

}  // namespace tokendraw
