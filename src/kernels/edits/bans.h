// Tokens that the history rules out, merged with the grammar mask.
#pragma once

#include "kernels/draw/order.h"
#include "kernels/edits/history.h"

namespace tokendraw::kernels {

inline constexpr int32_t kMaskWordBits = 32;

constexpr int32_t maskWords(int32_t vocab_size) { return divideUp(vocab_size, kMaskWordBits); }

struct Bans {
  History history = {};
  Words bad_words = {};
  Ids end_ids = {};  ///< Empty once the request may end.
  int32_t ngram_size = 0;
  uint32_t* merged_mask = nullptr;  ///< Scratch of `maskWords` words.
  int32_t first_token = 0;          ///< Of the masks, for a shard.

  TD_SHARED bool any() const { return bad_words.count > 0 || end_ids.size > 0 || ngram_size > 0; }

  /// Leaves in `merged_mask` what `grammar_mask` (null for everything) allows and nothing bans.
  template <class Workers>
  TD_SHARED void merge(const uint32_t* grammar_mask, int32_t vocab_size) const {
    const int32_t worker = Workers::index();
    const int32_t workers = Workers::count();
    TD_FOR (int32_t i = worker; i < maskWords(vocab_size); i += workers) {
      merged_mask[i] = grammar_mask != nullptr ? grammar_mask[i] : ~0U;
    }
    Workers::sync();
    TD_FOR (int32_t i = worker; i < end_ids.size; i += workers) ban(end_ids.data[i], vocab_size);
    TD_FOR (int32_t i = worker; i < bad_words.count; i += workers) {
      const Ids word = bad_words[i];
      if (history.leadsInto(word)) ban(word.last(), vocab_size);
    }
    if (ngram_size > 0) banRepeats(worker, workers, vocab_size);
    Workers::sync();
  }

 private:
  TD_SHARED void ban(int32_t token, int32_t vocab_size) const {
    token -= first_token;
    if (!inRange(token, vocab_size)) return;
    clearBits(merged_mask + token / kMaskWordBits, 1U << token % kMaskWordBits);
  }

  /// Bans each earlier token whose n - 1 predecessors are the history's last n - 1.
  TD_SHARED void banRepeats(int32_t worker, int32_t workers, int32_t vocab_size) const {
    const History past = history;
    const int32_t size = ngram_size;
    if (size > past.length) return;
    TD_FOR (int32_t at = size - 1 + worker; at < past.length; at += workers) {
      int32_t back = 1;
      TD_FOR (; back < size && past[at - back] == past[past.length - back];) ++back;
      if (back == size) ban(past[at], vocab_size);
    }
  }
};

}  // namespace tokendraw::kernels
