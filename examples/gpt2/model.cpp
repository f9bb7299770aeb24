#include "gpt2/model.h"

#include <algorithm>
#include <format>
#include <stdexcept>
#include <string>

namespace gpt2 {
namespace {

using tokendraw::Buffer;
using tokendraw::DataType;
using tokendraw::Device;

void requireIn(const char* name, int64_t value, int64_t low, int64_t high) {
  if (value < low || value > high) {
    throw std::invalid_argument(
        std::format("{} must be from {} to {}, not {}", name, low, high, value));
  }
}

std::unique_ptr<Ops> makeOps(Device device, [[maybe_unused]] tokendraw::Stream stream) {
  if (device == Device::kCpu) return makeCpuOps();
#if TOKENDRAW_CUDA
  if (tokendraw::cudaAvailable()) return makeCudaOps(stream);
  throw std::runtime_error("CUDA is not available: no GPU of compute capability 8.0 or later");
#else
  throw std::runtime_error("CUDA is not available: this program was built without it");
#endif
}

}  // namespace

Model::Model(const std::filesystem::path& folder, Device device, int32_t max_sequences,
             int32_t max_length, tokendraw::Stream stream)
    : config_(readConfig(folder / kConfigFile)),
      device_(device),
      max_length_(max_length),
      stream_(stream),
      ops_(makeOps(device, stream)),
      allocator_(tokendraw::placeOf(device)) {
  requireIn("max_sequences", max_sequences, 1, INT32_MAX);
  requireIn("max_length", max_length, 1, config_.context_length);
  weights_ = loadWeights(folder / kWeightsFile, config_, allocator_, stream);
  // A position's keys and values lie together, so to `uncompactCaches` they are one head's values.
  const tokendraw::Shape cache_shape{max_sequences, 1, max_length, 2 * int64_t{config_.width}};
  for (int32_t layer = 0; layer < config_.layers; ++layer) {
    caches_.emplace_back(allocator_, DataType::kFp32, cache_shape, stream);
  }
  cached_lengths_.resize(max_sequences);
}

Tensor Model::forward(std::span<const Run> runs) {
  checkRuns(runs);
  for (const Run& run : runs) {
    cached_lengths_[run.sequence] = run.position + static_cast<int32_t>(run.tokens.size());
  }
  return feed(runs, nullptr);
}

Tensor Model::prefill(const SharedPrompts& shared) {
  const int64_t sequences = std::ssize(shared.batch_to_compact);
  requireIn("the number of sequences", sequences, 1, maxSequences());
  std::vector<Run> runs;
  int64_t longest = 0;
  for (const std::vector<int32_t>& prompt : shared.prompts) {
    runs.push_back({.sequence = static_cast<int32_t>(runs.size()), .tokens = prompt});
    longest = std::max(longest, std::ssize(prompt));
  }
  checkRuns(runs);
  std::vector<int32_t> lengths;
  for (const int32_t index : shared.batch_to_compact) {
    requireIn("a prompt's index", index, 0, std::ssize(runs) - 1);
    lengths.push_back(static_cast<int32_t>(shared.prompts[index].size()));
  }
  std::ranges::copy(lengths, cached_lengths_.begin());

  const tokendraw::UncompactCachesArgs spread{
      .batch_to_compact = upload(batch_to_compact_, shared.batch_to_compact),
      .compact_v = scratch(compact_cache_, DataType::kFp32,
                           {std::ssize(runs), 1, longest, 2 * int64_t{config_.width}})};
  const Tensor compact = feed(runs, &spread);
  const Tensor all = matrix(hidden_, sequences, config_.width);
  tokendraw::uncompactOutputs(
      device_,
      {.batch_to_compact = spread.batch_to_compact, .compact_outputs = compact, .outputs = all},
      stream_);
  return all;
}

Tensor Model::feed(std::span<const Run> runs, const tokendraw::UncompactCachesArgs* spread) {
  std::vector<int32_t> tokens;
  std::vector<int32_t> sequences;
  std::vector<int32_t> positions;
  std::vector<int32_t> logit_rows;
  for (const Run& run : runs) {
    const auto count = static_cast<int32_t>(run.tokens.size());
    for (int32_t i = 0; i < count; ++i) {
      if (i >= count - run.logit_rows) logit_rows.push_back(static_cast<int32_t>(tokens.size()));
      tokens.push_back(run.tokens[i]);
      sequences.push_back(run.sequence);
      positions.push_back(run.position + i);
    }
  }
  if (tokens.empty()) return {};
  tokens_fed_ += std::ssize(tokens);

  const Tensor hidden = matrix(hidden_, std::ssize(tokens), config_.width);
  const Tensor position_rows = upload(positions_, positions);
  ops_->gather(hidden, weights_.token_embeddings.tensor(), upload(tokens_, tokens), Write::kAssign);
  ops_->gather(hidden, weights_.position_embeddings.tensor(), position_rows, Write::kAdd);
  runBlocks(hidden, upload(sequences_, sequences), position_rows, spread);
  if (logit_rows.empty()) return {};

  const Tensor selected = matrix(selected_, std::ssize(logit_rows), config_.width);
  ops_->gather(selected, hidden, upload(logit_rows_, logit_rows), Write::kAssign);
  return normalize(selected, weights_.final_norm);
}

void Model::copySequence(int32_t from, int32_t to, int32_t length) {
  checkCached(from, length);
  checkCached(to, 0);
  cached_lengths_[to] = length;
  if (from == to) return;
  const tokendraw::Shape prefix{length, 2 * int64_t{config_.width}};
  for (const Buffer& cache : caches_) {
    tokendraw::copy(cache.tensor().slice(to, 1).view(prefix),
                    cache.tensor().slice(from, 1).view(prefix), stream_);
  }
}

void Model::checkRuns(std::span<const Run> runs) const {
  std::vector<bool> fed(cached_lengths_.size());
  for (const Run& run : runs) {
    checkCached(run.sequence, run.position);
    requireIn("the number of tokens", std::ssize(run.tokens), 1, max_length_ - run.position);
    requireIn("logit_rows", run.logit_rows, 0, std::ssize(run.tokens));
    for (const int32_t token : run.tokens) requireIn("a token", token, 0, config_.vocab_size - 1);
    if (fed[run.sequence]) {
      throw std::invalid_argument("sequence " + std::to_string(run.sequence) + " has two runs");
    }
    fed[run.sequence] = true;
  }
}

void Model::checkCached(int32_t sequence, int32_t length) const {
  requireIn("a sequence", sequence, 0, std::ssize(cached_lengths_) - 1);
  requireIn("a position in the cache", length, 0, cached_lengths_[sequence]);
}

Tensor Model::scratch(Buffer& buffer, DataType type, const tokendraw::Shape& shape) {
  if (buffer.tensor().elements() < shape.elements()) {
    // Zeroed, because a BLAS may multiply what it overwrites by 0, and NaN would survive that.
    buffer = Buffer(allocator_, type, shape, stream_, /*zeroed=*/true);
  }
  return buffer.tensor().view(shape);
}

Tensor Model::matrix(Buffer& buffer, int64_t rows, int64_t columns) {
  return scratch(buffer, DataType::kFp32, {rows, columns});
}

Tensor Model::upload(Buffer& buffer, const std::vector<int32_t>& values) {
  const Tensor uploaded = scratch(buffer, DataType::kInt32, {std::ssize(values)});
  tokendraw::copy(uploaded, Tensor::of(values), stream_);
  return uploaded;
}

Tensor Model::normalize(const Tensor& in, const Affine& norm) {
  const Tensor out = matrix(normalized_, in.shape()[0], config_.width);
  ops_->layerNorm(out, in, norm.weight.tensor(), norm.bias.tensor(), config_.norm_epsilon);
  return out;
}

void Model::project(const Tensor& out, const Tensor& in, const Affine& linear, Write write) {
  ops_->multiply(out, in, linear.weight.tensor(), write);
  ops_->addBias(out, linear.bias.tensor());
}

void Model::runBlocks(const Tensor& hidden, const Tensor& sequences, const Tensor& positions,
                      const tokendraw::UncompactCachesArgs* spread) {
  const int64_t tokens = hidden.shape()[0];
  const Tensor qkv = matrix(qkv_, tokens, 3 * int64_t{config_.width});
  const Tensor attended = matrix(attended_, tokens, config_.width);
  const Tensor expanded = matrix(expanded_, tokens, config_.mlp_width);
  for (int32_t layer = 0; layer < config_.layers; ++layer) {
    const Block& block = weights_.blocks[layer];
    project(qkv, normalize(hidden, block.attention_norm), block.qkv, Write::kAssign);
    const Tensor& cache = spread != nullptr ? spread->compact_v : caches_[layer].tensor();
    ops_->attend(attended, {.qkv = qkv.data<float>(),
                            .cache = cache.data<float>(),
                            .sequences = sequences.data<int32_t>(),
                            .positions = positions.data<int32_t>(),
                            .tokens = tokens,
                            .max_length = cache.shape()[2],
                            .heads = config_.heads,
                            .head_size = config_.width / config_.heads});
    if (spread != nullptr) spreadCache(*spread, caches_[layer].tensor());
    project(hidden, attended, block.attention_out, Write::kAdd);

    project(expanded, normalize(hidden, block.mlp_norm), block.mlp_in, Write::kAssign);
    ops_->gelu(expanded);
    project(hidden, expanded, block.mlp_out, Write::kAdd);
  }
}

void Model::spreadCache(tokendraw::UncompactCachesArgs spread, const Tensor& cache) const {
  spread.v_cache = cache.slice(0, spread.batch_to_compact.elements());
  tokendraw::uncompactCaches(device_, spread, stream_);
}

}  // namespace gpt2
