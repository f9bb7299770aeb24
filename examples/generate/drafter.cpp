#include "generate/drafter.h"

#include <algorithm>
#include <iterator>
#include <stdexcept>
#include <string>

#include "gpt2/decoder_config.h"

namespace generate {
namespace {

namespace td = tokendraw;

class LookupDrafter final : public Drafter {
 public:
  Drafts propose(td::DecodeLayer& decoder, const std::vector<Sequence>& sequences,
                 const td::Tensor& slots, int32_t limit, const td::Tensor& space) override {
    const int64_t requests = std::ssize(sequences);
    Drafts found{.width = limit, .tensor = space.view({requests, limit})};
    decoder.lookUpDrafts({.slots = slots, .drafts = found.tensor});
    found.ids = td::toVector<int32_t>(found.tensor);

    // Columns that hold only padding would cost the target a position each.
    Drafts kept;
    for (int64_t i = 0; i < requests; ++i) {
      kept.width =
          std::max(kept.width, limit - static_cast<int32_t>(std::ranges::count(found.of(i), -1)));
    }
    kept.tensor = space.view({requests, kept.width});
    for (int64_t i = 0; i < requests; ++i) {
      kept.ids.append_range(found.of(i).first(kept.width));
    }
    if (kept.width > 0) td::copy(kept.tensor, td::Tensor::of(kept.ids));
    return kept;
  }
};

class ModelDrafter final : public Drafter {
 public:
  ModelDrafter(const std::filesystem::path& folder, const gpt2::Model& target, int32_t max_length,
               bool for_rejection)
      : model_(folder, target.device(), target.maxSequences(), max_length),
        head_(gpt2::headConfigFor(model_)),
        cached_(model_),
        for_rejection_(for_rejection),
        allocator_(td::placeOf(target.device())) {}

  void prefill(const gpt2::SharedPrompts& shared) override { cached_.prefill(shared); }

  Drafts propose(td::DecodeLayer& decoder, const std::vector<Sequence>& sequences,
                 const td::Tensor& slots, int32_t limit, const td::Tensor& space) override {
    const int64_t requests = std::ssize(sequences);
    // The last draft is never fed to this model, and so needs no room.
    const int32_t width = std::clamp(cached_.room(sequences) + 1, 0, limit);
    Drafts drafts{.width = width, .tensor = space.view({requests, width})};
    drafts.ids.resize(requests * width);
    for (int32_t index = 0; index < width; ++index) {
      const td::Tensor rows = head_.logits(cached_.forward(drafts.appendedTo(sequences, index), 1));
      const td::Tensor logits = rows.view({requests, rows.shape()[2]});
      decoder.draft({.logits = logits,
                     .slots = slots,
                     .drafts = drafts.tensor,
                     .index = index,
                     .for_rejection = for_rejection_});
      if (for_rejection_) drafts.logits = keep(logits, index, width);
      drafts.ids = td::toVector<int32_t>(drafts.tensor);
    }
    return drafts;
  }

 private:
  /// Copies `logits` to column `index` of [requests, width, pitch], and returns the whole.
  td::Tensor keep(const td::Tensor& logits, int32_t index, int32_t width) {
    const int64_t pitch = logits.shape()[1];
    const td::Shape shape{logits.shape()[0], width, pitch};
    if (logits_.tensor().elements() < shape.elements()) {
      logits_ = td::Buffer(allocator_, logits.type(), shape);
    }
    for (int64_t i = 0; i < shape[0]; ++i) {
      td::copy(logits_.tensor().view({pitch}, (i * width + index) * pitch), logits.slice(i, 1));
    }
    return logits_.tensor().view(shape);
  }

  gpt2::Model model_;
  td::LmHead head_;
  CachedModel cached_;
  bool for_rejection_;
  td::Allocator allocator_;
  td::Buffer logits_;
};

}  // namespace

std::vector<Sequence> Drafts::appendedTo(std::vector<Sequence> sequences, int32_t count) const {
  for (int64_t i = 0; i < std::ssize(sequences); ++i) {
    for (const int32_t id : of(i).first(count)) sequences[i].tokens.push_back(std::max(id, 0));
  }
  return sequences;
}

std::unique_ptr<Drafter> makeLookupDrafter() { return std::make_unique<LookupDrafter>(); }

std::unique_ptr<Drafter> makeModelDrafter(const std::filesystem::path& folder,
                                          const gpt2::Model& target, bool for_rejection) {
  const gpt2::Config config = gpt2::readConfig(folder / gpt2::kConfigFile);
  if (config.vocab_size != target.config().vocab_size) {
    throw std::invalid_argument("--draft: its vocabulary has " + std::to_string(config.vocab_size) +
                                " tokens, and the model's has " +
                                std::to_string(target.config().vocab_size));
  }
  const int32_t max_length = std::min(target.maxLength(), config.context_length);
  return std::make_unique<ModelDrafter>(folder, target, max_length, for_rejection);
}

}  // namespace generate
