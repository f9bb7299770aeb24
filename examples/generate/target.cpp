#include "generate/target.h"

#include <algorithm>

#include "generate/requests.h"
#include "gpt2/decoder_config.h"
#include "tokendraw/compaction.h"

namespace generate {
namespace {

namespace td = tokendraw;
using td::Tensor;

td::Shard shardOf(const gpt2::Model& model, int32_t rows, td::Collective* collective) {
  if (collective == nullptr) return {};
  const auto start = [&](int64_t rank) {
    return static_cast<int32_t>(model.config().vocab_size * rank / collective->ranks());
  };
  const int32_t rank = collective->rank();
  return {.collective = collective,
          .first_token = start(rank),
          .size = start(rank + 1) - start(rank),
          .max_rows = model.maxSequences() * rows};
}

td::LmHeadConfig headOf(const gpt2::Model& model, int32_t rows, const td::Shard& shard) {
  td::LmHeadConfig config = gpt2::headConfigFor(model, rows);
  if (shard.collective != nullptr) {
    config.weights = config.weights.slice(shard.first_token, shard.size);
  }
  return config;
}

/// Ranks exchange candidates alone if that serves every request, and else whole rows.
int32_t maxTopK(std::span<const td::Request> requests) {
  int32_t most = 1;
  for (const td::Request& request : requests) {
    if (request.top_k > 0 ? request.top_k > td::kMaxShardTopK : request.top_p < 1) return 0;
    most = std::max(most, request.top_k);
  }
  return most;
}

}  // namespace

Target::Target(const std::filesystem::path& folder, const Options& options,
               std::span<const td::Request> requests, td::Collective* collective)
    : model_(
          folder, options.device,
          static_cast<int32_t>(requests.size()) * options.request.beam_width,
          lengthNeeded(requests, options.drafts(), gpt2::readConfig(folder / gpt2::kConfigFile))),
      shard_(shardOf(model_, options.drafts() + 1, collective)),
      head_(headOf(model_, options.drafts() + 1, shard_)),
      compaction_(options.compaction) {}

td::DecoderConfig Target::configFor(std::span<const td::Request> requests) const {
  const int32_t top = std::ranges::max(requests, {}, &td::Request::top_logprobs).top_logprobs;
  td::DecoderConfig config = gpt2::decoderConfigFor(model_);
  config.max_top_logprobs = std::clamp(top, 0, td::kMaxTopLogprobs);
  config.shard = shard_;
  if (shard_.collective != nullptr) config.shard.max_top_k = maxTopK(requests);
  return config;
}

// The model takes its tokens from the host, so that is where they are compared.
std::optional<gpt2::SharedPrompts> Target::findShared(std::span<const td::Request> requests) const {
  if (!compaction_) return {};
  std::vector<int32_t> ids;
  std::vector<int32_t> lengths;
  for (const td::Request& request : requests) {
    for (int32_t beam = 0; beam < request.beam_width; ++beam) {
      ids.append_range(request.prompt);
      lengths.push_back(static_cast<int32_t>(request.prompt.size()));
      ids.resize(lengths.size() * model_.maxLength());
    }
  }
  const Tensor rows = Tensor::of(ids).view({std::ssize(lengths), model_.maxLength()});
  std::vector<int32_t> first_row(lengths.size());
  std::vector<int32_t> batch_to_compact(lengths.size());
  std::vector<int32_t> compact_to_batch(lengths.size());
  int32_t size = 0;
  td::findContextDups(td::Device::kCpu, {.input_ids = rows,
                                         .lengths = Tensor::of(lengths),
                                         .first_row = Tensor::of(first_row),
                                         .batch_to_compact = Tensor::of(batch_to_compact),
                                         .compact_to_batch = Tensor::of(compact_to_batch),
                                         .size = Tensor(td::Place::kHost, {1}, &size)});
  if (size == std::ssize(lengths)) return {};

  gpt2::SharedPrompts shared{.prompts = {}, .batch_to_compact = batch_to_compact};
  for (const int32_t row : std::span(compact_to_batch).first(size)) {
    shared.prompts.push_back(td::toVector<int32_t>(rows.slice(row, 1).view({lengths[row]})));
  }
  return shared;
}

}  // namespace generate
