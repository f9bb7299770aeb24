// Reads a fuzzer's bytes as arguments. Most are valid, so that calls get past their checks.
#pragma once

#include <algorithm>
#include <limits>
#include <random>
#include <vector>

#include "fuzzer.h"

namespace fuzz {

using Ids = std::vector<int32_t>;

class Choices {
 public:
  explicit Choices(std::string_view bytes) : bytes_(bytes) {}

  bool spent() const { return bytes_.empty(); }

  /// Both ends included. Once the bytes are spent, it gives `low`.
  int32_t between(int32_t low, int32_t high) {
    int32_t value = byte();
    if (high - low > 255) value = value << 8 | byte();
    return low + value % (std::max(high - low, 0) + 1);
  }

  bool oneIn(int32_t n) { return between(1, n) == n; }

  template <class T>
  T pick(std::initializer_list<T> values) {
    return values.begin()[between(0, static_cast<int32_t>(values.size()) - 1)];
  }

  /// Now and then outside the range.
  int32_t near(int32_t low, int32_t high) {
    return oneIn(64) ? pick({low - 1, high + 1, -2, INT32_MIN, INT32_MAX}) : between(low, high);
  }

  /// One of `usual`, or now and then an extreme.
  float real(std::initializer_list<float> usual) {
    using Limits = std::numeric_limits<float>;
    if (!oneIn(16)) return pick(usual);
    return pick({0.0F, Limits::denorm_min(), Limits::min(), 1e-30F, 1e30F, Limits::max(),
                 Limits::infinity(), Limits::quiet_NaN()}) *
           pick({1.0F, -1.0F});
  }

  /// Without spare capacity, so that a read past the end is seen.
  Ids ids(int32_t count, int32_t low, int32_t high) {
    Ids values(count);
    for (int32_t& value : values) value = near(low, high);
    return values;
  }

  /// With ties, masked tokens and a few extremes.
  std::vector<float> logits(int32_t count) {
    std::minstd_rand random(between(1, 256));
    const int32_t levels = pick({1000, 4, 1});
    const float step = real({0.01F, 1, 20});
    const int32_t masked = pick({0, 0, 50, 99});
    std::vector<float> values(count);
    for (float& value : values) {
      value = static_cast<int32_t>(random() % 100) < masked
                  ? -std::numeric_limits<float>::infinity()
                  : step * static_cast<float>(random() % levels);
    }
    for (int32_t n = between(0, 3); n > 0 && count > 0; --n)
      values[between(0, count - 1)] = real({30, -30});
    return values;
  }

 private:
  uint8_t byte() {
    if (spent()) return 0;
    const auto first = static_cast<uint8_t>(bytes_.front());
    bytes_.remove_prefix(1);
    return first;
  }

  std::string_view bytes_;
};

}  // namespace fuzz
