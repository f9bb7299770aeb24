// A beam search's settings, and what it cannot be combined with.
#include <cmath>

#include "layers/layer.h"

namespace tokendraw {
namespace {

// These keep every score a number.
constexpr float kMaxLengthPenalty = 32;
constexpr float kMaxDiversityRate = 1e30F;

class BeamLayer final : public Layer {
 public:
  explicit BeamLayer(bool enabled) : enabled_(enabled) {}

 private:
  void admit(const Request& request, SlotImage& image) const override {
    image.beams = {checkedWidth(request.beam_width),
                   within("length_penalty", request.length_penalty, kMaxLengthPenalty),
                   within("diversity_rate", request.diversity_rate, kMaxDiversityRate),
                   checkedMode(static_cast<int32_t>(request.early_stopping))};
    requireRoom("beam_width", request.beam_width, "max_beam_width", image.config().max_beam_width);
    image.record.rows = request.beam_width;
    if (request.beam_width == 1) return;
    requireOff("temperature", request.temperature, 1);
    requireOff("top_k", std::max(request.top_k, 0), 0);
    requireOff("top_p", request.top_p, 1);
    requireOff("min_p", request.min_p, 0);
    requireOff("top_logprobs", request.top_logprobs, 0);
    require(request.output.empty(), "output must be empty: a beam search cannot be resumed");
    const int64_t offered =
        image.beams.offered(std::ssize(request.end_ids), std::ssize(request.stop_words));
    require(offered <= kernels::kMaxCandidates, "with ", request.end_ids.size(), " end_ids and ",
            request.stop_words.size(), " stop_words, a beam has ", offered,
            " candidates, and the limit is ", kernels::kMaxCandidates);
  }

  void setup(SetupArgs& args, int32_t row, kernels::BatchRecord& record) const override {
    if (checkedWidth(args.beamWidth()) == 1) return;
    const auto read = [&](std::string_view key, float otherwise) {
      return args.find<float>(key, row).value_or(otherwise);
    };
    record.beams = {args.beamWidth(),
                    within("len_penalty", read("len_penalty", 1), kMaxLengthPenalty),
                    within("beam_search_diversity_rate", read("beam_search_diversity_rate", 0),
                           kMaxDiversityRate),
                    checkedMode(args.find<int64_t>("early_stopping", row).value_or(0))};
    requireOff("temperature", read("temperature", 1), 1);
    requireOff("runtime_top_k",
               std::max<int64_t>(args.find<int64_t>("runtime_top_k", row).value_or(0), 0), 0);
    if (read("runtime_top_p", 0) != 1) requireOff("runtime_top_p", read("runtime_top_p", 0), 0);
    requireOff("runtime_min_p", read("runtime_min_p", 0), 0);
    record.decay = {};
  }

  int32_t checkedWidth(int32_t width) const {
    requireWithin("beam_width", width, 1, kMaxBeamWidth);
    require(enabled_ || width == 1, "beam_width is ", width, ", and this layer has no beam search");
    return width;
  }

  static EarlyStopping checkedMode(int64_t mode) {
    require(mode >= 0 && mode <= static_cast<int64_t>(EarlyStopping::kNever),
            "early_stopping must be 0 (false), 1 (true) or 2 (never), got ", mode);
    return static_cast<EarlyStopping>(mode);
  }

  static float within(std::string_view field, float value, float most) {
    require(std::abs(value) <= most, field, " must be in [", -most, ", ", most, "], got ", value);
    return value;
  }

  template <class T>
  static void requireOff(std::string_view field, T value, std::type_identity_t<T> off) {
    require(value == off, field, " must be ", off, " in a beam search, got ", value);
  }

  bool enabled_;
};

}  // namespace

std::unique_ptr<Layer> makeBeamLayer(bool enabled) { return std::make_unique<BeamLayer>(enabled); }

}  // namespace tokendraw
