#include <tokendraw/lm_head.h>

#include <cstdio>

int main() {  // NOLINT(bugprone-exception-escape)
  using tokendraw::Tensor;
  const std::vector<float> weights{1, 0, 0, 1, 1, 1};
  const std::vector<float> hidden{2, 3};
  const std::vector<int32_t> tokens{-1};
  tokendraw::LmHead head({.weights = Tensor::of(weights).view({3, 2})});
  head.sample(Tensor::of(hidden).view({1, 2}), {.temperature = 0.0F}, {Tensor::of(tokens)});
  std::printf("%d\n", tokens[0]);
}
