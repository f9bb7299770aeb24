// Bad words and repeated n-grams.
#include "layers/layer.h"

namespace tokendraw {
namespace {

class BanLayer final : public Layer {
  void admit(const Request& request, SlotImage& image) const override {
    requireNotNegative("no_repeat_ngram_size", request.no_repeat_ngram_size);
    image.record.ngram_size = request.no_repeat_ngram_size;
    image.record.bad_words = image.appendWords("bad_words", request.bad_words);
  }
};

}  // namespace

std::unique_ptr<Layer> makeBanLayer() { return std::make_unique<BanLayer>(); }

}  // namespace tokendraw
