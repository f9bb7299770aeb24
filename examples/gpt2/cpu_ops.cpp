#include <cblas.h>

#include <algorithm>
#include <numeric>
#include <span>
#include <vector>

#include "gpt2/ops.h"

namespace gpt2 {
namespace {

int rowsOf(const Tensor& matrix) { return static_cast<int>(matrix.shape()[0]); }
int columnsOf(const Tensor& matrix) { return static_cast<int>(matrix.shape()[1]); }

std::span<float> rowOf(const Tensor& matrix, int64_t row) {
  return matrix.slice(row, 1).span<float>();
}

void softmax(std::span<float> scores) {
  const float highest = std::ranges::max(scores);
  for (float& score : scores) score = std::exp(score - highest);
  const float total = std::reduce(scores.begin(), scores.end());
  for (float& score : scores) score /= total;
}

class CpuOps final : public Ops {
 public:
  void gather(const Tensor& out, const Tensor& table, const Tensor& rows, Write write) override {
    for (int row = 0; row < rowsOf(out); ++row) {
      const std::span from = rowOf(table, rows.at<int32_t>(row));
      const std::span to = rowOf(out, row);
      for (size_t i = 0; i < to.size(); ++i) to[i] = from[i] + (write == Write::kAdd ? to[i] : 0);
    }
  }

  void layerNorm(const Tensor& out, const Tensor& in, const Tensor& gain, const Tensor& bias,
                 float epsilon) override {
    const std::span gains = gain.span<float>();
    const std::span biases = bias.span<float>();
    const auto width = static_cast<float>(gains.size());
    for (int row = 0; row < rowsOf(in); ++row) {
      const std::span from = rowOf(in, row);
      const std::span to = rowOf(out, row);
      const float mean = std::reduce(from.begin(), from.end()) / width;
      std::ranges::transform(from, to.begin(), [&](float value) { return value - mean; });
      const float variance = std::transform_reduce(to.begin(), to.end(), to.begin(), 0.0F) / width;
      const float scale = 1 / std::sqrt(variance + epsilon);
      for (size_t i = 0; i < to.size(); ++i) to[i] = to[i] * scale * gains[i] + biases[i];
    }
  }

  void multiply(const Tensor& out, const Tensor& in, const Tensor& weight, Write write) override {
    const float keep = write == Write::kAdd ? 1 : 0;
    if (rowsOf(in) == 1) {  // sgemm would first repack the whole weight matrix.
      cblas_sgemv(CblasRowMajor, CblasTrans, rowsOf(weight), columnsOf(weight), 1,
                  weight.data<float>(), columnsOf(weight), in.data<float>(), 1, keep,
                  out.data<float>(), 1);
    } else {
      cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, rowsOf(in), columnsOf(weight),
                  columnsOf(in), 1, in.data<float>(), columnsOf(in), weight.data<float>(),
                  columnsOf(weight), keep, out.data<float>(), columnsOf(out));
    }
  }

  void addBias(const Tensor& matrix, const Tensor& bias) override {
    for (int row = 0; row < rowsOf(matrix); ++row) {
      cblas_saxpy(columnsOf(matrix), 1, bias.data<float>(), 1, rowOf(matrix, row).data(), 1);
    }
  }

  void gelu(const Tensor& matrix) override {
    for (float& value : matrix.span<float>()) value = geluOf(value);
  }

  void attend(const Tensor& out, const Attention& attention) override {
    for (int64_t token = 0; token < attention.tokens; ++token) {
      for (int64_t i = 0; i < attention.cachePitch(); ++i) attention.remember(token, i);
    }
    const auto head_size = static_cast<int>(attention.head_size);
    const auto pitch = static_cast<int>(attention.cachePitch());
    for (int64_t token = 0; token < attention.tokens; ++token) {
      const int length = attention.positions[token] + 1;
      std::vector<float> scores(length);
      for (int64_t head = 0; head < attention.heads; ++head) {
        cblas_sgemv(CblasRowMajor, CblasNoTrans, length, head_size, attention.scale(),
                    attention.keys(token, head), pitch, attention.query(token, head), 1, 0,
                    scores.data(), 1);
        softmax(scores);
        cblas_sgemv(CblasRowMajor, CblasTrans, length, head_size, 1, attention.values(token, head),
                    pitch, scores.data(), 1, 0, &rowOf(out, token)[head * head_size], 1);
      }
    }
  }
};

}  // namespace

std::unique_ptr<Ops> makeCpuOps() { return std::make_unique<CpuOps>(); }

}  // namespace gpt2
