// A request's tokens so far, and lists of words to match against them.
#pragma once

#include "kernels/edits/lineage.h"

namespace tokendraw::kernels {

constexpr bool inRange(int32_t index, int32_t size) {
  return static_cast<uint32_t>(index) < static_cast<uint32_t>(size);
}

struct Ids {
  const int32_t* data = nullptr;
  int32_t size = 0;

  TD_SHARED int32_t last() const { return data[size - 1]; }
};

/// Words end to end, with each word's end offset. An offset of -1 pads the list.
struct Words {
  const int32_t* tokens = nullptr;
  const int32_t* ends = nullptr;
  int32_t count = 0;

  /// Padding gives an empty word.
  TD_SHARED Ids operator[](int32_t word) const {
    const int32_t begin = word == 0 ? 0 : ends[word - 1];
    return ends[word] < 0 ? Ids{} : Ids{tokens + begin, ends[word] - begin};
  }
};

/// The prompt, then the output. `padding` entries between the two count for nothing.
struct History {
  const int32_t* data = nullptr;
  int32_t stride = 1;
  int32_t prompt_length = 0;
  int32_t padding = 0;
  int32_t length = 0;
  /// The last of the `length` tokens, if they are drafts that are not committed.
  Ids pending = {};
  /// A beam's output, in place of that in `data`.
  Lineage lineage = {};

  TD_SHARED int32_t operator[](int32_t i) const {
    const int32_t committed = length - pending.size;
    if (i >= committed) return pending.data[i - committed];
    if (lineage.tip != nullptr && i >= prompt_length)
      return static_cast<int32_t>(lineage.back(committed - 1 - i).token);
    return data[int64_t{i < prompt_length ? i : i + padding} * stride];
  }

  TD_SHARED int32_t generated() const { return length - prompt_length; }

  /// Whether one more token, the word's last, would complete `word`.
  TD_SHARED bool leadsInto(Ids word) const {
    const int32_t begin = length - (word.size - 1);
    if (word.size == 0 || begin < 0) return false;
    TD_FOR (int32_t i = word.size - 2; i >= 0; --i) {
      if ((*this)[begin + i] != word.data[i]) return false;
    }
    return true;
  }
};

}  // namespace tokendraw::kernels
