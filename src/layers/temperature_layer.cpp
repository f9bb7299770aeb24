// The temperature, and the seeds of a batch.
#include "layers/layer.h"

namespace tokendraw {
namespace {

class TemperatureLayer final : public Layer {
  void admit(const Request& request, SlotImage& image) const override {
    image.record.sampling.setTemperature(checked(request.temperature));
  }

  void setup(SetupArgs& args, int32_t row, kernels::BatchRecord& record) const override {
    record.sampling.setTemperature(checked(args.find<float>("temperature", row).value_or(1)));
    const auto seed = args.find<uint64_t>("random_seed", row);
    record.seed = seed ? *seed : freshSeed();
  }

  static float checked(float temperature) {
    requireTemperature("temperature", temperature);
    return temperature;
  }
};

}  // namespace

std::unique_ptr<Layer> makeTemperatureLayer() { return std::make_unique<TemperatureLayer>(); }

}  // namespace tokendraw
