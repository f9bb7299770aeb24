#include "gpt2/model.h"

#include <stdexcept>
#include <string>

namespace gpt2 {
namespace {

using tokendraw::Buffer;
using tokendraw::DataType;
using tokendraw::Device;

// Keeps every row of logits aligned for the sampler's widest loads.
constexpr int64_t kPitchMultiple = 64;

void requireIn(const char* name, int64_t value, int64_t low, int64_t high) {
  if (value < low || value > high) {
    throw std::invalid_argument(std::string(name) + " must be from " + std::to_string(low) +
                                " to " + std::to_string(high) + ", not " + std::to_string(value));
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
  const tokendraw::Shape cache_shape{max_sequences, max_length, 2 * int64_t{config_.width}};
  for (int32_t layer = 0; layer < config_.layers; ++layer) {
    caches_.emplace_back(allocator_, DataType::kFp32, cache_shape, stream);
  }
  cached_lengths_.resize(max_sequences);
}

Tensor Model::forward(std::span<const Run> runs) {
  checkRuns(runs);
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
    cached_lengths_[run.sequence] = run.position + count;
  }
  if (tokens.empty()) return {};

  const Tensor hidden = matrix(hidden_, std::ssize(tokens), config_.width);
  const Tensor position_rows = upload(positions_, positions);
  ops_->gather(hidden, weights_.token_embeddings.tensor(), upload(tokens_, tokens), Write::kAssign);
  ops_->gather(hidden, weights_.position_embeddings.tensor(), position_rows, Write::kAdd);
  runBlocks(hidden, upload(sequences_, sequences), position_rows);
  return logit_rows.empty() ? Tensor() : logitsOf(hidden, logit_rows);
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
  ops_->multiply(out, in, linear.weight.tensor(), Layout::kInputsByOutputs, write);
  ops_->addBias(out, linear.bias.tensor());
}

void Model::runBlocks(const Tensor& hidden, const Tensor& sequences, const Tensor& positions) {
  const int64_t tokens = hidden.shape()[0];
  const Tensor qkv = matrix(qkv_, tokens, 3 * int64_t{config_.width});
  const Tensor attended = matrix(attended_, tokens, config_.width);
  const Tensor expanded = matrix(expanded_, tokens, config_.mlp_width);
  for (int32_t layer = 0; layer < config_.layers; ++layer) {
    const Block& block = weights_.blocks[layer];
    project(qkv, normalize(hidden, block.attention_norm), block.qkv, Write::kAssign);
    ops_->attend(attended, {.qkv = qkv.data<float>(),
                            .cache = caches_[layer].data<float>(),
                            .sequences = sequences.data<int32_t>(),
                            .positions = positions.data<int32_t>(),
                            .tokens = tokens,
                            .max_length = max_length_,
                            .heads = config_.heads,
                            .head_size = config_.width / config_.heads});
    project(hidden, attended, block.attention_out, Write::kAdd);

    project(expanded, normalize(hidden, block.mlp_norm), block.mlp_in, Write::kAssign);
    ops_->gelu(expanded);
    project(hidden, expanded, block.mlp_out, Write::kAdd);
  }
}

Tensor Model::logitsOf(const Tensor& hidden, const std::vector<int32_t>& rows) {
  const Tensor selected = matrix(selected_, std::ssize(rows), config_.width);
  ops_->gather(selected, hidden, upload(logit_rows_, rows), Write::kAssign);
  const int64_t pitch = (config_.vocab_size + kPitchMultiple - 1) / kPitchMultiple * kPitchMultiple;
  const Tensor logits = matrix(logits_, std::ssize(rows), pitch);
  ops_->multiply(logits, normalize(selected, weights_.final_norm), weights_.head(),
                 Layout::kOutputsByInputs, Write::kAssign);
  return logits;
}

}  // namespace gpt2
