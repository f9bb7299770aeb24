#include <cublasLt.h>
#include <cuda_runtime.h>

#include <stdexcept>
#include <string>
#include <type_traits>

#include "gpt2/ops.h"

namespace gpt2 {
namespace {

// Kernels that reduce run one warp per block; the others run one block per row.
constexpr int kWarpSize = 32;
constexpr unsigned kAllLanes = 0xFFFFFFFF;
constexpr int kRowThreads = 256;

void check(cudaError_t result) {
  if (result != cudaSuccess) {
    throw std::runtime_error(std::string("a model kernel failed: ") + cudaGetErrorString(result));
  }
}

void check(cublasStatus_t result) {
  if (result != CUBLAS_STATUS_SUCCESS) {
    throw std::runtime_error(std::string("cuBLASLt failed: ") + cublasLtGetStatusString(result));
  }
}

__device__ float warpSum(float value) {
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(kAllLanes, value, distance);
  }
  return value;
}

__device__ float warpMax(float value) {
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    value = fmaxf(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

__global__ void gatherRows(float* out, const float* table, const int32_t* rows, int64_t width,
                           Write write) {
  const float* from = table + rows[blockIdx.x] * width;
  float* to = out + blockIdx.x * width;
  for (int64_t i = threadIdx.x; i < width; i += blockDim.x) {
    to[i] = write == Write::kAdd ? to[i] + from[i] : from[i];
  }
}

__global__ void normalizeRows(float* out, const float* in, const float* gain, const float* bias,
                              int64_t width, float epsilon) {
  const float* from = in + blockIdx.x * width;
  float sum = 0;
  for (int64_t i = threadIdx.x; i < width; i += kWarpSize) sum += from[i];
  const float mean = warpSum(sum) / static_cast<float>(width);
  float squares = 0;
  for (int64_t i = threadIdx.x; i < width; i += kWarpSize) {
    squares += (from[i] - mean) * (from[i] - mean);
  }
  const float scale = 1 / sqrtf(warpSum(squares) / static_cast<float>(width) + epsilon);
  for (int64_t i = threadIdx.x; i < width; i += kWarpSize) {
    out[blockIdx.x * width + i] = (from[i] - mean) * scale * gain[i] + bias[i];
  }
}

__global__ void addToRows(float* matrix, const float* bias, int64_t width) {
  float* row = matrix + blockIdx.x * width;
  for (int64_t i = threadIdx.x; i < width; i += blockDim.x) row[i] += bias[i];
}

__global__ void geluRows(float* matrix, int64_t width) {
  float* row = matrix + blockIdx.x * width;
  for (int64_t i = threadIdx.x; i < width; i += blockDim.x) row[i] = geluOf(row[i]);
}

__global__ void rememberTokens(Attention attention) {
  for (int64_t i = threadIdx.x; i < attention.cachePitch(); i += blockDim.x) {
    attention.remember(blockIdx.x, i);
  }
}

// The grid is (tokens, heads), with a float of shared memory per position.
__global__ void attendHeads(float* out, Attention attention) {
  extern __shared__ float scores[];
  const int64_t token = blockIdx.x;
  const int64_t head = blockIdx.y;
  const int64_t length = attention.positions[token] + 1;
  const int64_t pitch = attention.cachePitch();
  const float* query = attention.query(token, head);
  const float* keys = attention.keys(token, head);
  const float* values = attention.values(token, head);

  float highest = -INFINITY;
  for (int64_t at = threadIdx.x; at < length; at += kWarpSize) {
    float dot = 0;
    for (int64_t i = 0; i < attention.head_size; ++i) dot += query[i] * keys[at * pitch + i];
    scores[at] = dot * attention.scale();
    highest = fmaxf(highest, scores[at]);
  }
  highest = warpMax(highest);
  float total = 0;
  for (int64_t at = threadIdx.x; at < length; at += kWarpSize) {
    scores[at] = expf(scores[at] - highest);
    total += scores[at];
  }
  total = warpSum(total);
  __syncthreads();

  for (int64_t i = threadIdx.x; i < attention.head_size; i += kWarpSize) {
    float sum = 0;
    for (int64_t at = 0; at < length; ++at) sum += scores[at] * values[at * pitch + i];
    out[token * attention.width() + head * attention.head_size + i] = sum / total;
  }
}

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;

template <class Handle, class Create, class... Arguments>
Owned<Handle> makeOwned(Create create, cublasStatus_t (*destroy)(Handle), Arguments... arguments) {
  Handle handle = nullptr;
  check(create(&handle, arguments...));
  return {handle, destroy};
}

// cuBLASLt is column-major, so it sees the transpose of a row-major matrix.
Owned<cublasLtMatrixLayout_t> transposeOf(const Tensor& matrix) {
  return makeOwned(cublasLtMatrixLayoutCreate, cublasLtMatrixLayoutDestroy, CUDA_R_32F,
                   matrix.shape()[1], matrix.shape()[0], matrix.shape()[1]);
}

class CudaOps final : public Ops {
 public:
  explicit CudaOps(cudaStream_t stream)
      : stream_(stream), cublas_(makeOwned(cublasLtCreate, cublasLtDestroy)) {}

  void gather(const Tensor& out, const Tensor& table, const Tensor& rows, Write write) override {
    gatherRows<<<out.shape()[0], kRowThreads, 0, stream_>>>(
        out.data<float>(), table.data<float>(), rows.data<int32_t>(), out.shape()[1], write);
    check(cudaGetLastError());
  }

  void layerNorm(const Tensor& out, const Tensor& in, const Tensor& gain, const Tensor& bias,
                 float epsilon) override {
    normalizeRows<<<in.shape()[0], kWarpSize, 0, stream_>>>(out.data<float>(), in.data<float>(),
                                                            gain.data<float>(), bias.data<float>(),
                                                            in.shape()[1], epsilon);
    check(cudaGetLastError());
  }

  // Computed as out^T = weight^T in^T.
  void multiply(const Tensor& out, const Tensor& in, const Tensor& weight, Write write) override {
    const auto product = makeOwned(cublasLtMatmulDescCreate, cublasLtMatmulDescDestroy,
                                   CUBLAS_COMPUTE_32F, CUDA_R_32F);
    const auto weight_layout = transposeOf(weight);
    const auto in_layout = transposeOf(in);
    const auto out_layout = transposeOf(out);
    const float one = 1;
    const float keep = write == Write::kAdd ? 1 : 0;
    check(cublasLtMatmul(cublas_.get(), product.get(), &one, weight.raw(), weight_layout.get(),
                         in.raw(), in_layout.get(), &keep, out.raw(), out_layout.get(), out.raw(),
                         out_layout.get(), /*algo=*/nullptr, /*workspace=*/nullptr, 0, stream_));
  }

  void addBias(const Tensor& matrix, const Tensor& bias) override {
    addToRows<<<matrix.shape()[0], kRowThreads, 0, stream_>>>(
        matrix.data<float>(), bias.data<float>(), matrix.shape()[1]);
    check(cudaGetLastError());
  }

  void gelu(const Tensor& matrix) override {
    geluRows<<<matrix.shape()[0], kRowThreads, 0, stream_>>>(matrix.data<float>(),
                                                             matrix.shape()[1]);
    check(cudaGetLastError());
  }

  void attend(const Tensor& out, const Attention& attention) override {
    rememberTokens<<<attention.tokens, kRowThreads, 0, stream_>>>(attention);
    check(cudaGetLastError());
    const dim3 grid(attention.tokens, attention.heads);
    const size_t shared_bytes = attention.max_length * sizeof(float);
    attendHeads<<<grid, kWarpSize, shared_bytes, stream_>>>(out.data<float>(), attention);
    check(cudaGetLastError());
  }

 private:
  cudaStream_t stream_;
  Owned<cublasLtHandle_t> cublas_;
};

}  // namespace

std::unique_ptr<Ops> makeCudaOps(tokendraw::Stream stream) {
  return std::make_unique<CudaOps>(stream);
}

}  // namespace gpt2
