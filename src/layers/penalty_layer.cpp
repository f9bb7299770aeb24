// A request's biases, and its repetition, presence and frequency penalties.
#include <bit>
#include <cmath>

#include "layers/layer.h"

namespace tokendraw {
namespace {

class PenaltyLayer final : public Layer {
  void admit(const Request& request, SlotImage& image) const override {
    const DecoderConfig& config = image.config();
    kernels::SlotRecord& record = image.record;
    record.penalties =
        checked({request.repetition_penalty, request.presence_penalty, request.frequency_penalty});

    requireRoom("logit_bias", request.logit_bias.size(), "max_biases", config.max_biases);
    std::vector<int32_t> ids;
    std::vector<int32_t> bits;
    for (const auto& [id, bias] : request.logit_bias) {
      requireBias("logit_bias", id, bias);
      ids.push_back(id);
      bits.push_back(std::bit_cast<int32_t>(bias));
    }
    record.biased_ids = image.appendIds("logit_bias", ids);
    record.bias_bits = image.append(bits);
    if (record.penalties.any() || !ids.empty()) {
      record.mark_capacity =
          kernels::TokenMarks::capacityFor(record.biased_ids.size, config.max_length);
    }
  }

  void setup(SetupArgs& args, int32_t row, kernels::BatchRecord& record) const override {
    record.penalties = checked({args.find<float>("repetition_penalty", row).value_or(1),
                                args.find<float>("presence_penalty", row).value_or(0),
                                args.find<float>("frequency_penalty", row).value_or(0)});
  }

  static kernels::Penalties checked(kernels::Penalties penalties) {
    require(std::isnormal(penalties.repetition) && penalties.repetition > 0,
            "repetition_penalty must be finite and positive, got ", penalties.repetition);
    require(std::isfinite(penalties.presence), "presence_penalty must be finite, got ",
            penalties.presence);
    require(std::isfinite(penalties.frequency), "frequency_penalty must be finite, got ",
            penalties.frequency);
    penalties.inverse_repetition = 1 / penalties.repetition;
    return penalties;
  }
};

}  // namespace

std::unique_ptr<Layer> makePenaltyLayer() { return std::make_unique<PenaltyLayer>(); }

}  // namespace tokendraw
