#pragma once

#include <cmath>
#include <cstdint>
#include <memory>

#include "tokendraw/tensor.h"

#ifdef __CUDACC__
#define GPT2_HOST_DEVICE __host__ __device__
#else
#define GPT2_HOST_DEVICE
#endif

namespace gpt2 {

using tokendraw::Tensor;

/// Whether an operation's result replaces its output or is added to it.
enum class Write { kAssign, kAdd };

/// What causal attention works on. Token t attends to positions 0 to `positions[t]` of its
/// sequence.
struct Attention {
  const float* qkv;          ///< [tokens, 3 * width]: queries, keys, values.
  float* cache;              ///< [sequences, max_length, 2 * width]: keys, values.
  const int32_t* sequences;  ///< [tokens]
  const int32_t* positions;  ///< [tokens]
  int64_t tokens;
  int64_t max_length;
  int64_t heads;
  int64_t head_size;

  GPT2_HOST_DEVICE int64_t width() const { return heads * head_size; }
  GPT2_HOST_DEVICE int64_t cachePitch() const { return 2 * width(); }
  GPT2_HOST_DEVICE float scale() const { return 1 / sqrtf(static_cast<float>(head_size)); }

  GPT2_HOST_DEVICE const float* query(int64_t token, int64_t head) const {
    return qkv + token * 3 * width() + head * head_size;
  }
  /// A head's key at position 0 of the token's sequence; later ones follow `cachePitch` apart.
  GPT2_HOST_DEVICE float* keys(int64_t token, int64_t head) const {
    return cache + sequences[token] * max_length * cachePitch() + head * head_size;
  }
  GPT2_HOST_DEVICE float* values(int64_t token, int64_t head) const {
    return keys(token, head) + width();
  }
  /// Stores element `i` of the `cachePitch` that the token adds to the cache.
  GPT2_HOST_DEVICE void remember(int64_t token, int64_t i) const {
    keys(token, 0)[positions[token] * cachePitch() + i] = query(token, 0)[width() + i];
  }
};

/// GELU's tanh approximation, written with the cheaper exponential.
GPT2_HOST_DEVICE inline float geluOf(float x) {
  constexpr float kSqrt8OverPi = 1.5957691216F;
  return x / (1 + expf(-kSqrt8OverPi * (x + 0.044715F * x * x * x)));
}

/// The operations that the forward pass is made of. Matrices are fp32 [rows >= 1, columns] in the
/// back end's memory.
class Ops {
 public:
  virtual ~Ops() = default;

  /// Row r of the result is row `rows[r]` of `table`.
  virtual void gather(const Tensor& out, const Tensor& table, const Tensor& rows, Write write) = 0;
  virtual void layerNorm(const Tensor& out, const Tensor& in, const Tensor& gain,
                         const Tensor& bias, float epsilon) = 0;
  /// `weight` is [inputs, outputs].
  virtual void multiply(const Tensor& out, const Tensor& in, const Tensor& weight, Write write) = 0;
  virtual void addBias(const Tensor& matrix, const Tensor& bias) = 0;
  virtual void gelu(const Tensor& matrix) = 0;
  /// Adds all tokens to the cache, then writes what each attends to: [tokens, width].
  virtual void attend(const Tensor& out, const Attention& attention) = 0;
};

std::unique_ptr<Ops> makeCpuOps();
std::unique_ptr<Ops> makeCudaOps(tokendraw::Stream stream);

}  // namespace gpt2
