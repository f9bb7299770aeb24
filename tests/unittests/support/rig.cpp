#include "rig.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <numeric>

namespace tokendraw::test {
namespace {

uint16_t narrow(float value, DataType type) {
  if (type == DataType::kFp16) return std::bit_cast<uint16_t>(static_cast<_Float16>(value));
  const auto bits = std::bit_cast<uint32_t>(value);
  return static_cast<uint16_t>((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

bool sameBits(float a, float b) { return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b); }

}  // namespace

bool Result::operator==(const Result& other) const {
  return token == other.token && status == other.status && stop_word == other.stop_word &&
         sameBits(logprob, other.logprob) && sameBits(cum_logprob, other.cum_logprob) &&
         rank == other.rank && sameBits(sampled_logprob, other.sampled_logprob) &&
         kept_size == other.kept_size && top_ids == other.top_ids && parent == other.parent &&
         std::ranges::equal(top_logprobs, other.top_logprobs, sameBits);
}

std::ostream& operator<<(std::ostream& out, const Result& result) {
  out.precision(9);
  return out << "token " << result.token << " " << nameOf(result.status) << " stop word "
             << result.stop_word << " logprob " << result.logprob << " sum " << result.cum_logprob
             << " rank " << result.rank << " sampled " << result.sampled_logprob << " of "
             << result.kept_size << " top " << testing::PrintToString(result.top_ids);
}

Results download(const Outputs& outputs, size_t rows, Stream stream) {
  Results results(rows);
  const auto take = [&]<class T>(T Result::* field, const Tensor& tensor) {
    const std::vector<T> values = toVector<T>(tensor, stream);
    for (size_t row = 0; row < rows; ++row) results[row].*field = values[row];
  };
  take(&Result::token, outputs.tokens);
  take(&Result::status, outputs.status);
  take(&Result::stop_word, outputs.stop_words);
  take(&Result::logprob, outputs.logprobs);
  take(&Result::cum_logprob, outputs.cum_logprobs);
  take(&Result::rank, outputs.ranks);
  take(&Result::sampled_logprob, outputs.sampled_logprobs);
  take(&Result::kept_size, outputs.kept_sizes);
  if (outputs.parents) take(&Result::parent, outputs.parents);
  if (!outputs.top_ids) return results;
  const Ids ids = toVector<int32_t>(outputs.top_ids, stream);
  const Row logprobs = toVector<float>(outputs.top_logprobs, stream);
  const int64_t width = outputs.top_ids.shape()[1];
  for (int64_t begin = 0; Result& result : results) {
    result.top_ids.assign(ids.begin() + begin, ids.begin() + begin + width);
    result.top_logprobs.assign(logprobs.begin() + begin, logprobs.begin() + begin + width);
    begin += width;
  }
  return results;
}

Ids tokensOf(const Results& results) {
  Ids tokens;
  for (const Result& result : results) tokens.push_back(result.token);
  return tokens;
}

std::vector<Status> statusesOf(const Results& results) {
  std::vector<Status> statuses;
  for (const Result& result : results) statuses.push_back(result.status);
  return statuses;
}

float rounded(float value, DataType type) {
  if (type == DataType::kFp32) return value;
  if (type == DataType::kFp16) return static_cast<_Float16>(value);
  return std::bit_cast<float>(uint32_t{narrow(value, type)} << 16);
}

Row logsOf(const Row& probabilities) {
  Row logs;
  for (const float probability : probabilities) logs.push_back(std::log(probability));
  return logs;
}

std::vector<uint32_t> maskOf(const Ids& allowed, int32_t vocab_size) {
  std::vector<uint32_t> words((vocab_size + 31) / 32);
  for (const int32_t id : allowed) words[id / 32] |= 1U << id % 32;
  return words;
}

Tensor Rig::put(const Tensor& host) {
  return buffers_.emplace_back(clone(host, allocator_, stream_)).tensor();
}

Tensor Rig::logits(const Rows& rows, Layout layout) {
  const Shape shape{std::ssize(rows), std::ssize(rows[0]) + layout.padding};
  Row values(layout.offset + shape.elements(), kNan);
  for (int64_t row = 0; row < shape[0]; ++row) {
    std::ranges::copy(rows[row], values.begin() + layout.offset + row * shape[1]);
  }
  if (layout.type == DataType::kFp32) return put(values).view(shape, layout.offset);
  std::vector<uint16_t> halves(values.size());
  std::ranges::transform(values, halves.begin(),
                         [&](float value) { return narrow(value, layout.type); });
  return put({Place::kHost, layout.type, {std::ssize(halves)}, halves.data()})
      .view(shape, layout.offset);
}

Outputs Rig::outputs(size_t rows, int32_t top_width) {
  constexpr int32_t kPattern = -77;
  const Shape top{static_cast<int64_t>(rows), top_width};
  const auto ints = [&](size_t count) { return put(Ids(count, kPattern)); };
  const auto floats = [&](size_t count) { return put(Row(count, -kPattern)); };
  Outputs all{ints(rows),   ints(rows), ints(rows),   floats(rows),
              floats(rows), ints(rows), floats(rows), ints(rows)};
  all.parents = ints(rows);
  if (top_width > 0) {
    all.top_ids = ints(top.elements()).view(top);
    all.top_logprobs = floats(top.elements()).view(top);
  }
  return all;
}

Results Rig::sample(const Tensor& logits, const SampleParams& params, int32_t top_width) {
  const Outputs all = outputs(logits.shape()[0], top_width);
  tokendraw::sample(logits, params, all, stream_);
  return download(all, logits.shape()[0], stream_);
}

Results Rig::sample(const Rows& rows, SampleParams params, Layout layout, int32_t top_width) {
  params.vocab_size = static_cast<int32_t>(rows[0].size());
  return sample(logits(rows, layout), params, top_width);
}

Ids Rig::sampleTokens(const Tensor& logits, const SampleParams& params) {
  const Tensor tokens = put(Ids(logits.shape()[0], -1));
  tokendraw::sample(logits, params, {tokens}, stream_);
  return toVector<int32_t>(tokens, stream_);
}

std::vector<int64_t> Rig::frequencies(const Row& row, SampleParams params, int32_t draws) {
  const int32_t batch = std::min(draws, row.size() > 10000 ? 50 : 1000);
  const Tensor rows = logits(Rows(batch, row));
  std::vector<uint64_t> seeds(batch);
  std::ranges::iota(seeds, 0);
  params.seed = put(seeds);
  const Tensor tokens = put(Ids(draws));
  for (int32_t done = 0; done < draws; done += batch) {
    params.position = done / batch;
    tokendraw::sample(rows, params, {tokens.slice(done, batch)}, stream_);
  }
  std::vector<int64_t> counts(row.size());
  for (const int32_t token : toVector<int32_t>(tokens, stream_)) ++counts.at(token);
  return counts;
}

Results Rig::step(DecodeLayer& decoder, const Rows& rows, const Ids& slots, StepInputs inputs,
                  int32_t top_width, Layout layout) {
  inputs.logits = logits(rows, layout);
  inputs.slots = put(slots);
  const Outputs all = outputs(rows.size(), top_width);
  decoder.step(inputs, all, stream_);
  return download(all, rows.size(), stream_);
}

int32_t unlessBrief(int32_t full, int32_t brief) {
  return std::getenv("TOKENDRAW_BRIEF") == nullptr ? full : brief;
}

void needGpu() {
  if (cudaAvailable()) return;
  ASSERT_EQ(std::getenv("TOKENDRAW_REQUIRE_GPU"), nullptr) << "there is no GPU";
  GTEST_SKIP() << "there is no GPU";
}

}  // namespace tokendraw::test
