#include "server/choice.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>

namespace server {
namespace {

using tokendraw::Status;

size_t countCharacters(std::string_view utf8) {
  return std::ranges::count_if(utf8, [](char byte) { return (byte & 0xC0) != 0x80; });
}

std::string finishReasonOf(Status status) {
  switch (status) {
    case Status::kRunning: return "";
    case Status::kEndId:
    case Status::kStopWord: return "stop";
    case Status::kLength: return "length";
    case Status::kNoCandidate: return "no_candidate";
    default: return "error";
  }
}

}  // namespace

Choice::Choice(size_t index, uint64_t seed, const gpt2::Tokenizer& tokenizer,
               std::span<const int32_t> context, std::span<const std::string> stop)
    : index_(index),
      seed_(seed),
      tokenizer_(&tokenizer),
      stop_(stop),
      text_offset_(countCharacters(tokenizer.decode(context))) {}

Piece Choice::advance(const tokendraw::Outputs& outputs, int64_t row) {
  const auto status = outputs.status.at<Status>(row);
  const bool shown =
      status == Status::kRunning || status == Status::kStopWord || status == Status::kLength;
  if (shown) append(outputs, row);
  if (shown || status == Status::kEndId) ++tokens_;
  if (status != Status::kRunning) text_ += characters_.finish();

  const size_t stop = firstStop();
  Piece piece{.index = index_,
              .seed = seed_,
              .finish_reason = stop < text_.size() ? "stop" : finishReasonOf(status),
              .tokens = tokens_};
  const bool finished = !piece.finish_reason.empty();
  const size_t end = finished ? stop : firstPossibleStop();
  piece.text = text_.substr(sent_bytes_, end - sent_bytes_);
  sent_bytes_ = end;
  while (!held_.empty() && (finished ? held_.front().first < end : held_.front().last < end)) {
    piece.scored.push_back(std::move(held_.front().token));
    held_.pop_front();
  }
  return piece;
}

void Choice::append(const tokendraw::Outputs& outputs, int64_t row) {
  const int32_t id = outputs.tokens.at<int32_t>(row);
  const size_t first = text_.size();
  const std::string added = characters_.push(tokenizer_->bytesOf(id));
  const size_t offset = std::exchange(text_offset_, text_offset_ + countCharacters(added));
  text_ += added;

  const float logprob = outputs.logprobs.at<float>(row);
  if (std::isnan(logprob)) return;  // The request did not ask.
  ScoredToken token{nameOf(id), logprob, {{nameOf(id), logprob}}, offset};
  const std::span ids = outputs.top_ids.slice(row, 1).span<int32_t>();
  const std::span logprobs = outputs.top_logprobs.slice(row, 1).span<float>();
  for (size_t i = 0; i < ids.size() && ids[i] >= 0; ++i) token.top[nameOf(ids[i])] = logprobs[i];
  held_.push_back({std::move(token), first, added.empty() ? first : text_.size() - 1});
}

size_t Choice::firstStop() const {
  size_t first = text_.size();
  for (const std::string& stop : stop_) first = std::min(first, text_.find(stop, sent_bytes_));
  return first;
}

size_t Choice::firstPossibleStop() const {
  for (size_t start = sent_bytes_; start < text_.size(); ++start) {
    const std::string_view tail = std::string_view(text_).substr(start);
    for (const std::string& stop : stop_) {
      if (stop.starts_with(tail)) return start;
    }
  }
  return text_.size();
}

// A token that is no text by itself is spelled as OpenAI does it: "bytes:\xe2\x80".
std::string Choice::nameOf(int32_t id) const {
  const std::string_view bytes = tokenizer_->bytesOf(id);
  if (bytes.empty()) return "token_id:" + std::to_string(id);
  if (tokenizer_->decode({&id, 1}) == bytes) return std::string(bytes);
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string name = "bytes:";
  for (const char byte : bytes) name += {'\\', 'x', kDigits[byte >> 4 & 15], kDigits[byte & 15]};
  return name;
}

}  // namespace server
