#include "layers/layer.h"

#include <algorithm>
#include <cstring>

#include "layers/arguments.h"

namespace tokendraw {
namespace {

constexpr int32_t kRecordWords = sizeof(kernels::SlotRecord) / sizeof(int32_t);

}  // namespace

void requireIds(std::string_view field, std::span<const int32_t> ids, int32_t vocab_size) {
  // Without an early exit this vectorises, which matters for long prompts.
  uint32_t largest = 0;
  for (const int32_t id : ids) largest = std::max(largest, static_cast<uint32_t>(id));
  requireId(field, static_cast<int32_t>(largest), vocab_size);
}

void requireRoom(std::string_view field, size_t count, std::string_view capacity_field,
                 int32_t capacity) {
  require(count <= static_cast<size_t>(capacity), field, " needs room for ", count, ", and ",
          capacity_field, " is ", capacity);
}

void SlotImage::clear() {
  record = {};
  words_.resize(kRecordWords);
}

kernels::Extent SlotImage::append(std::span<const int32_t> values) {
  const int32_t offset = static_cast<int32_t>(words_.size()) - kRecordWords;
  words_.append_range(values);
  return {offset, static_cast<int32_t>(values.size())};
}

kernels::Extent SlotImage::appendIds(std::string_view field, std::span<const int32_t> ids) {
  requireIds(field, ids, config_.vocab_size);
  return append(ids);
}

kernels::WordExtents SlotImage::appendWords(std::string_view field,
                                            const std::vector<std::vector<int32_t>>& words) {
  size_t total = 0;
  for (const auto& word : words) total += word.size();
  requireRoom(field, total, "max_word_tokens", config_.max_word_tokens);
  kernels::Extent tokens = append({});
  std::vector<int32_t> ends;
  for (const auto& word : words) {
    require(!word.empty(), field, " has an empty word at index ", ends.size());
    tokens.size += appendIds(field, word).size;
    ends.push_back(tokens.size);
  }
  return {tokens, append(ends)};
}

std::span<const std::byte> SlotImage::bytes() {
  std::memcpy(words_.data(), &record, sizeof record);
  return std::as_bytes(std::span(words_));
}

}  // namespace tokendraw
