#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "gpt2/tokenizer.h"
#include "gpt2/utf8_stream.h"
#include "tokendraw/outputs.h"
#include "tokendraw/request.h"

namespace server {

struct ScoredToken {
  std::string name;
  float logprob;
  std::map<std::string, float> top;
  size_t text_offset;  ///< In characters, from the start of the prompt.
};

/// What a step adds to a choice.
struct Piece {
  size_t index = 0;
  uint64_t seed = 0;
  std::string text = {};
  std::vector<ScoredToken> scored = {};
  std::string finish_reason = {};  ///< Empty while the choice goes on.
  int32_t tokens = 0;              ///< Drawn so far, shown or not.
};

/// Turns one sequence's tokens into text. It holds back half characters, whatever may yet become a
/// stop string, and the log-probabilities of both.
class Choice {
 public:
  /// `tokenizer` and `stop` must outlive it.
  Choice(size_t index, uint64_t seed, const gpt2::Tokenizer& tokenizer,
         std::span<const int32_t> context, std::span<const std::string> stop);

  Piece advance(const tokendraw::Outputs& outputs, int64_t row);

 private:
  struct HeldToken {
    ScoredToken token;
    size_t first, last;  // The bytes of `text_` that it has a part in.
  };

  void append(const tokendraw::Outputs& outputs, int64_t row);
  size_t firstStop() const;
  size_t firstPossibleStop() const;
  std::string nameOf(int32_t id) const;

  size_t index_;
  uint64_t seed_;
  const gpt2::Tokenizer* tokenizer_;
  std::span<const std::string> stop_;
  gpt2::Utf8Stream characters_;
  std::string text_;
  size_t sent_bytes_ = 0;
  size_t text_offset_;
  int32_t tokens_ = 0;
  std::deque<HeldToken> held_;
};

}  // namespace server
