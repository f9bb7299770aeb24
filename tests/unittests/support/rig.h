// Runs the library on either back end with plain vectors.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <limits>
#include <ostream>
#include <vector>

#include "tokendraw/tokendraw.h"

namespace tokendraw {

inline void PrintTo(Status status, std::ostream* out) { *out << nameOf(status); }  // NOLINT

namespace test {

inline constexpr float kInf = std::numeric_limits<float>::infinity();
inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
inline constexpr std::array kLogitTypes{DataType::kFp32, DataType::kFp16, DataType::kBf16};

using Ids = std::vector<int32_t>;
using Row = std::vector<float>;
using Rows = std::vector<Row>;

/// What a call reported for one row.
struct Result {
  int32_t token;
  Status status;
  int32_t stop_word;
  float logprob;
  float cum_logprob;
  int32_t rank;
  float sampled_logprob;
  int32_t kept_size;
  Ids top_ids;
  Row top_logprobs;
  int32_t parent;

  /// Bit for bit.
  bool operator==(const Result& other) const;
  friend std::ostream& operator<<(std::ostream& out, const Result& result);
};

using Results = std::vector<Result>;

Results download(const Outputs& outputs, size_t rows, Stream stream = nullptr);
Ids tokensOf(const Results& results);
std::vector<Status> statusesOf(const Results& results);

/// The nearest value that `type` holds.
float rounded(float value, DataType type);
Row logsOf(const Row& probabilities);

/// How rows lie in memory. What lies around them is NaN.
struct Layout {
  DataType type = DataType::kFp32;
  int32_t padding = 0;  ///< Columns after each row.
  int32_t offset = 0;   ///< Elements before the first row.
};

/// A mask of one row.
std::vector<uint32_t> maskOf(const Ids& allowed, int32_t vocab_size);

class Rig {
 public:
  explicit Rig(Device device, Stream stream = nullptr)
      : device_(device), stream_(stream), allocator_(placeOf(device)) {}

  Device device() const { return device_; }
  Allocator& allocator() { return allocator_; }
  DecoderConfig config(int32_t vocab_size, int32_t max_slots = 8, int32_t max_length = 64) const {
    return {.device = device_,
            .vocab_size = vocab_size,
            .max_slots = max_slots,
            .max_length = max_length,
            .stream = stream_};
  }

  /// A copy in the back end's memory, which lives until `clear`.
  Tensor put(const Tensor& host);
  template <class T>
  Tensor put(const std::vector<T>& values) {
    return put(Tensor::of(values));
  }
  Tensor logits(const Rows& rows, Layout layout = {});
  /// Filled with a pattern that no result has.
  Outputs outputs(size_t rows, int32_t top_width = 0);
  void clear() { buffers_.clear(); }

  Results sample(const Tensor& logits, const SampleParams& params, int32_t top_width = 0);
  Results sample(const Rows& rows, SampleParams params, Layout layout = {}, int32_t top_width = 0);
  /// Asks for tokens alone, which lets top-p skip finding its kept set.
  Ids sampleTokens(const Tensor& logits, const SampleParams& params);
  /// How often each token comes out of one row over `draws` seeds.
  std::vector<int64_t> frequencies(const Row& row, SampleParams params, int32_t draws);

  Results step(DecodeLayer& decoder, const Rows& rows, const Ids& slots, StepInputs inputs = {},
               int32_t top_width = 0, Layout layout = {});

 private:
  Device device_;
  Stream stream_;
  Allocator allocator_;
  std::vector<Buffer> buffers_;
};

/// Gives `brief` if TOKENDRAW_BRIEF is set, for tools that make the GPU thousands of times slower.
int32_t unlessBrief(int32_t full, int32_t brief);

/// Skips the running test if there is no GPU, or fails it if TOKENDRAW_REQUIRE_GPU is set.
void needGpu();

class OnEachBackend : public testing::TestWithParam<Device> {
 protected:
  void SetUp() override {
    if (GetParam() == Device::kCuda) needGpu();
  }

  Rig rig_{GetParam()};
};

class OnGpu : public testing::Test {
 protected:
  void SetUp() override { needGpu(); }
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TEST_ON_EACH_BACKEND(Suite)                          \
  class Suite : public OnEachBackend {};                     \
  INSTANTIATE_TEST_SUITE_P(                                  \
      , Suite, testing::Values(Device::kCpu, Device::kCuda), \
      [](const auto& test) { return test.param == Device::kCpu ? "cpu" : "cuda"; })

// NOLINTEND(bugprone-macro-parentheses)

/// Expects `statement` to be refused with a message that has `text`.
#define EXPECT_REFUSED(statement, text) \
  EXPECT_THAT([&] { statement; }, testing::ThrowsMessage<Error>(testing::HasSubstr(text)))

}  // namespace test
}  // namespace tokendraw
