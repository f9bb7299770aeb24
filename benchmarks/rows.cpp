#include "rows.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <fstream>
#include <map>
#include <random>
#include <stdexcept>
#include <tuple>

namespace bench {
namespace {

using tokendraw::DataType;

constexpr int32_t kGpt2VocabSize = 50257;

/// The logit of rank r is 20 - s ln(r), and likely tokens crowd the low ids.
void fillModelLike(std::span<float> row, std::mt19937& random) {
  std::normal_distribution<float> normal;
  std::vector<std::pair<float, size_t>> order(row.size());
  for (size_t id = 0; id < row.size(); ++id) {
    order[id] = {std::log(static_cast<float>(id + 100)) + 1.5F * normal(random), id};
  }
  std::ranges::sort(order);
  const float slope = std::uniform_real_distribution<float>(1.1F, 3)(random);
  for (size_t rank = 0; rank < row.size(); ++rank) {
    row[order[rank].second] = 20 - slope * std::log(static_cast<float>(rank + 1));
  }
}

std::vector<float> generate(const std::string& kind, int32_t count, size_t vocab_size) {
  std::vector<float> values(count * vocab_size);
#pragma omp parallel for
  for (int32_t index = 0; index < count; ++index) {
    const auto row = std::span(values).subspan(index * vocab_size, vocab_size);
    std::mt19937 random(index);
    if (kind == "flat" || (kind == "one_flat" && index % 64 == 0)) {
      std::normal_distribution<float> normal;
      for (float& value : row) value = normal(random);
    } else if (kind != "equal") {
      fillModelLike(row, random);
    }
    if (kind == "sorted") std::ranges::sort(row);
    if (kind == "outlier") row[random() % vocab_size] = 60;
  }
  return values;
}

std::vector<float> readRecording(const std::string& path, size_t count) {
  std::vector<float> values(count * kGpt2VocabSize);
  std::ifstream file(path, std::ios::binary);
  file.read(reinterpret_cast<char*>(values.data()),
            static_cast<std::streamsize>(values.size() * sizeof(float)));
  const size_t row_bytes = kGpt2VocabSize * sizeof(float);
  const auto bytes = static_cast<size_t>(file.gcount());
  if (bytes == 0 || bytes % row_bytes != 0) {
    throw std::runtime_error(path + " does not hold whole rows of GPT-2's fp32 logits");
  }
  values.resize(bytes / sizeof(float));
  return values;
}

uint16_t narrow(float value, DataType type) {
  if (type == DataType::kFp16) return std::bit_cast<uint16_t>(static_cast<_Float16>(value));
  const auto bits = std::bit_cast<uint32_t>(value);
  return static_cast<uint16_t>((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

Rows makeRows(const std::string& kind, DataType type, int32_t count, const Options& options) {
  const bool recorded = kind == "gpt2";
  const int32_t vocab_size = recorded ? kGpt2VocabSize : options.vocab_size;
  const std::vector<float> values =
      recorded ? readRecording(options.recorded, count) : generate(kind, count, vocab_size);
  Rows rows{static_cast<int32_t>(values.size() / vocab_size), vocab_size, type,
            std::vector<uint8_t>(values.size() * sizeOf(type))};
  if (type == DataType::kFp32) {
    std::memcpy(rows.bytes.data(), values.data(), rows.bytes.size());
  } else {
    std::ranges::transform(values, reinterpret_cast<uint16_t*>(rows.bytes.data()),
                           [&](float value) { return narrow(value, type); });
  }
  return rows;
}

}  // namespace

std::vector<std::string> rowKinds(const Options& options) {
  std::vector<std::string> kinds{"model", "flat"};
  if (!options.recorded.empty()) kinds.emplace_back("gpt2");
  if (options.sweep) kinds.insert(kinds.end(), {"equal", "one_flat", "outlier", "sorted"});
  return kinds;
}

const Rows& rowsOf(const std::string& kind, DataType type, int32_t count, const Options& options) {
  static std::map<std::tuple<std::string, DataType, int32_t>, Rows> made;
  Rows& rows = made[{kind, type, count}];
  if (rows.count == 0) rows = makeRows(kind, type, count, options);
  return rows;
}

}  // namespace bench
