// Drives DynamicDecodeLayer through `setup` and `forward`, as a host of FasterTransformer does.
// Prints a line per request: its prompt, its output, why it ended, and its cum_log_probs.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>
#include <random>
#include <vector>

#include "tokendraw/tokendraw.h"

namespace {

using namespace tokendraw;

constexpr int32_t kVocabSize = 12;
constexpr int32_t kPaddedVocabSize = 16;
constexpr int32_t kEndId = 0;
constexpr int32_t kBatch = 6;
constexpr int32_t kPromptLength = 2;
constexpr int32_t kMaxLength = 14;

/// The stand-in for a model: each row's logits are noise seeded by its last token.
std::vector<float> logitsAfter(const std::vector<int32_t>& last_tokens) {
  std::vector<float> logits;
  for (const int32_t token : last_tokens) {
    std::mt19937 random(token);
    for (int32_t id = 0; id < kPaddedVocabSize; ++id) {
      logits.push_back(static_cast<float>(random() % 256) / 64);
    }
  }
  return logits;
}

/// Parameters are host tensors, with one value for all rows or one for each.
void setUp(DynamicDecodeLayer& layer) {
  // Greedy, greedy with a penalty, top-k, top-p, both, and a twin of the one before.
  const std::vector<int32_t> top_k{0, 0, 3, 0, 5, 5};
  const std::vector<float> top_p{0, 0, 0, 0.9F, 0.8F, 0.8F};
  const std::vector<float> temperature{1, 1, 0.7F, 1.5F, 1, 1};
  const std::vector<float> presence_penalty{0, 10, 0, 0, 0, 0};
  const std::vector<uint64_t> seed{0, 0, 1, 2, 3, 3};
  const std::vector<int32_t> min_length{4};
  const TensorMap args{
      {"runtime_top_k", Tensor::of(top_k)},     {"runtime_top_p", Tensor::of(top_p)},
      {"temperature", Tensor::of(temperature)}, {"presence_penalty", Tensor::of(presence_penalty)},
      {"random_seed", Tensor::of(seed)},        {"min_length", Tensor::of(min_length)}};
  layer.setup(kBatch, /*beam_width=*/1, &args);
}

void print(const TensorMap& outputs) {
  const auto ids = toVector<int32_t>(outputs.at("output_ids"));
  const auto lengths = toVector<int32_t>(outputs.at("sequence_length"));
  const auto status = toVector<Status>(outputs.at("status"));
  const auto cum_log_probs = toVector<float>(outputs.at("cum_log_probs"));
  for (int32_t row = 0; row < kBatch; ++row) {
    for (int32_t step = 0; step < lengths[row]; ++step) {
      std::cout << (step == kPromptLength ? "| " : "") << ids[step * kBatch + row] << ' ';
    }
    std::println(std::cout, "| {} | {:.2f}", nameOf(status[row]), cum_log_probs[row]);
  }
}

void decode(Device device, int32_t micro_batch) {
  Allocator allocator(placeOf(device));
  DynamicDecodeLayer layer(kVocabSize, kPaddedVocabSize, kEndId, /*stream=*/nullptr, allocator);
  setUp(layer);

  const auto zeros = [&](DataType type, const Shape& shape) {
    return Buffer(allocator, type, shape, /*stream=*/nullptr, /*zeroed=*/true);
  };
  const auto upload = [&](const std::vector<int32_t>& values, const Shape& shape) {
    return clone(Tensor::of(values).view(shape), allocator);
  };
  const Buffer logits = zeros(DataType::kFp32, {kBatch, 1, kPaddedVocabSize});
  const Buffer limits = upload(std::vector(kBatch, kMaxLength - 1), {kBatch});
  // The words (7) and (3, 5): their tokens end to end, then where each word ends.
  const Buffer bad_words = upload({7, 3, 5, 1, 3, -1}, {2, 3});
  int32_t step = kPromptLength;
  int32_t ite = 0;
  const auto host = [](const int32_t& value) { return Tensor(Place::kHost, {1}, &value); };
  const TensorMap inputs{{"logits", logits.tensor()},
                         {"sequence_limit_length", limits.tensor()},
                         {"bad_words_list", bad_words.tensor()},
                         {"max_input_length", host(kPromptLength)},
                         {"local_batch_size", host(micro_batch)},
                         {"step", host(step)},
                         {"ite", host(ite)}};

  // Time is the outer axis, and the prompts fill its start.
  const Buffer ids = zeros(DataType::kInt32, {kMaxLength, kBatch, 1});
  const std::vector<int32_t> prompts{1, 1, 2, 4, 6, 6, /* then */ 3, 3, 8, 9, 2, 2};
  copy(ids.tensor().slice(0, kPromptLength), Tensor::of(prompts));
  const Buffer lengths = upload(std::vector(kBatch, kPromptLength), {kBatch});
  const Buffer finished = zeros(DataType::kUint8, {kBatch});
  const Buffer status = zeros(DataType::kInt32, {kBatch});
  const Buffer cum_log_probs = zeros(DataType::kFp32, {kBatch});
  TensorMap outputs{{"output_ids", ids.tensor()},
                    {"sequence_length", lengths.tensor()},
                    {"finished", finished.tensor()},
                    {"status", status.tensor()},
                    {"cum_log_probs", cum_log_probs.tensor()}};

  for (; std::ranges::contains(toVector<uint8_t>(finished.tensor()), 0); ++step) {
    const std::vector<float> rows = logitsAfter(toVector<int32_t>(ids.tensor().slice(step - 1, 1)));
    copy(logits.tensor(), Tensor::of(rows));
    for (ite = 0; ite < kBatch / micro_batch; ++ite) layer.forward(&outputs, &inputs);
  }
  print(outputs);
}

}  // namespace

int main(int argc, char** argv) try {
  std::string device = "cpu";
  int32_t micro_batch = 2;
  CLI::App app("Decodes six requests through setup and forward.", "tensor_map");
  app.option_defaults()->always_capture_default();
  app.add_option("--device", device)->check(CLI::IsMember({"cpu", "cuda"}));
  app.add_option("--micro-batch", micro_batch, "Requests per call of forward")
      ->check(CLI::IsMember({1, 2, 3, 6}));
  CLI11_PARSE(app, argc, argv);
  if (device == "cuda" && !cudaAvailable()) throw std::runtime_error("CUDA is not available");
  decode(device == "cuda" ? Device::kCuda : Device::kCpu, micro_batch);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "tensor_map: " << error.what() << '\n';
  return 1;
}
