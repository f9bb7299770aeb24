#pragma once

#include <filesystem>
#include <optional>
#include <span>

#include "generate/options.h"
#include "gpt2/model.h"
#include "tokendraw/lm_head.h"

namespace generate {

/// The model whose text is wanted, with this process's part of its LM head.
class Target {
 public:
  /// Has room for `requests`. Without a `collective` the head is whole.
  Target(const std::filesystem::path& folder, const Options& options,
         std::span<const tokendraw::Request> requests, tokendraw::Collective* collective);

  gpt2::Model& model() { return model_; }
  tokendraw::LmHead& head() { return head_; }

  tokendraw::DecoderConfig configFor(std::span<const tokendraw::Request> requests) const;

  /// The prompts, one for each beam, if compaction is on and some of them are equal.
  std::optional<gpt2::SharedPrompts> findShared(std::span<const tokendraw::Request> requests) const;

 private:
  gpt2::Model model_;
  tokendraw::Shard shard_;
  tokendraw::LmHead head_;
  bool compaction_;
};

}  // namespace generate
