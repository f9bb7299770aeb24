// Decodes from a model that counts upwards, with 5 banned and 7 as the end.
#include <tokendraw/tokendraw.h>

#include <iostream>
#include <vector>

namespace td = tokendraw;

namespace {

constexpr int32_t kVocabSize = 10;

std::vector<float> runModel(int32_t last) {
  std::vector<float> logits(kVocabSize, -1000);
  for (int32_t id = last + 1; id < kVocabSize; ++id) logits[id] = -8.0F * id;
  return logits;
}

}  // namespace

int main() try {
  td::DynamicDecodeLayer decoder({.vocab_size = kVocabSize});
  const td::Request request{.prompt = {1, 2}, .top_p = 0.9F, .bad_words = {{5}}, .end_ids = {7}};
  const std::vector<int32_t> slots{decoder.add(request).index};

  std::vector<int32_t> token{request.prompt.back()};
  std::vector<td::Status> status{td::Status::kRunning};
  while (status[0] == td::Status::kRunning) {
    const std::vector<float> logits = runModel(token[0]);
    decoder.step(
        {.logits = td::Tensor::of(logits).view({1, kVocabSize}), .slots = td::Tensor::of(slots)},
        {.tokens = td::Tensor::of(token), .status = td::Tensor::of(status)});
    std::cout << token[0] << ' ';
  }
  std::cout << td::nameOf(status[0]) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
