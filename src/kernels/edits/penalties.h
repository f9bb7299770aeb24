// Biases and penalties, and the table that says which tokens they touch.
#pragma once

#include "kernels/draw/order.h"
#include "kernels/edits/history.h"

namespace tokendraw::kernels {

struct Penalties {
  float repetition = 1;
  float presence = 0;
  float frequency = 0;
  float inverse_repetition = 1;

  constexpr bool any() const { return repetition != 1 || presence != 0 || frequency != 0; }
  constexpr bool onlyLower() const { return repetition >= 1 && presence >= 0 && frequency >= 0; }

  /// `seen` is 0 for a token outside the history, and else 1 plus how often it was generated.
  TD_SHARED float apply(float value, uint32_t seen) const {
    // One correction rounds the quotient as a division would, and needs no branch.
    const float estimate = value * inverse_repetition;
    const float quotient = fmaf(fmaf(-estimate, repetition, value), inverse_repetition, estimate);
    const float repeated = value > 0 ? quotient : value * repetition;
    const auto count = static_cast<float>(static_cast<int32_t>(seen) - 1);
    const float counted = repeated - frequency * count - presence;
    return seen == 0 ? value : seen == 1 ? repeated : counted;
  }
};

/// A beam's penalties act on log-probabilities, and repetition alone minds the difference. Values
/// stay logits, and move by as much as the edits move their log-probabilities.
struct Pivot {
  bool wanted = false;
  bool found = false;
  float top = 0;
  float log_total = 0;

  TD_SHARED float logprob(float value) const { return value - top - log_total; }

  /// An edit that lowers the log-probability never raises the value.
  TD_SHARED float moved(float value, float edited) const {
    return edited == logprob(value) ? value : value + (edited - logprob(value));
  }
};

/// Four bits a token: 0 for untouched, 1 + n for a token seen and generated n times, or `kLookUp`
/// for the few with a bias or a larger count. So most edits need no load that depends on another.
struct TokenMarks {
  static constexpr int32_t kPerWord = 8;
  static constexpr uint32_t kLookUp = 15;
  static constexpr uint32_t kCountAtLookUp = kLookUp - 1;

  struct Entry {
    static constexpr uint32_t kFree = ~0U;
    uint32_t token = kFree;
    uint32_t sightings = 0;  ///< Twice the count, plus 1 if the prompt has the token.
    float bias = 0;
  };

  uint32_t* codes = nullptr;  ///< Null if the request has no bias or penalty.
  Entry* entries = nullptr;   ///< An open-addressed table.
  uint32_t capacity = 0;
  int32_t first_token = 0;  ///< Of `codes`, for a shard's look-ups.

  static constexpr int32_t codeWords(int32_t vocab_size) {
    return tileCount(vocab_size) * (kTileSize / kPerWord);
  }

  /// At most half of the entries are ever used.
  static constexpr uint32_t capacityFor(int32_t biases, int32_t max_length) {
    return 2 * (biases + max_length / kCountAtLookUp) + 1;
  }

  TD_SHARED static uint32_t codeAt(uint32_t word, int32_t index) {
    return word >> 4 * index & kLookUp;
  }

  /// The lowest bit of each code in `word` that is `kLookUp`.
  TD_SHARED static uint32_t lookUpsIn(uint32_t word) {
    word &= word >> 2;
    return word & word >> 1 & 0x11111111;
  }

  /// A word of codes with `kLookUp` for the pending tokens that it covers.
  TD_SHARED static uint32_t withPending(uint32_t word, int32_t index, Ids pending) {
    TD_FOR (int32_t i = 0; i < pending.size; ++i) {
      const auto token = static_cast<uint32_t>(pending.data[i]);
      if (token / kPerWord == static_cast<uint32_t>(index)) word |= kLookUp << shiftOf(token);
    }
    return word;
  }

  /// The edit of any token. For one whose code is not `kLookUp`, `Penalties::apply` is quicker.
  TD_SHARED float lookUp(float value, int32_t token, const Penalties& penalties,
                         Ids pending) const {
    uint32_t seen = codeAt(codes[token / kPerWord], token % kPerWord);
    if (seen == kLookUp) {
      uint32_t at = home(first_token + token);
      while (entries[at].token != static_cast<uint32_t>(first_token + token)) at = next(at);
      value += entries[at].bias;
      seen = entries[at].sightings == 0 ? 0 : 1 + entries[at].sightings / 2;
    }
    TD_FOR (int32_t i = 0; i < pending.size; ++i) {
      if (pending.data[i] == token) seen = larger(seen, 1U) + 1;
    }
    return penalties.apply(value, seen);
  }

  /// Records one occurrence. Unless `kAlone`, workers may call it at the same time.
  template <bool kAlone>
  TD_SHARED void note(int32_t token, bool generated) const {
    uint32_t* word = codes + token / kPerWord;
    for (uint32_t expected = kAlone ? *word : 0;;) {
      const uint32_t code = expected >> shiftOf(token) & kLookUp;
      if (code == kLookUp) {
        uint32_t* sightings = &claim(token).sightings;
        return generated ? addTo(sightings, 2) : setBits(sightings, 1);
      }
      const uint32_t raised = larger(code, 1U) + (generated ? 1 : 0);
      if (raised == code) return;
      const uint32_t desired = expected + ((raised - code) << shiftOf(token));
      if (kAlone) *word = desired;
      const uint32_t found = kAlone ? expected : compareAndSwap(word, expected, desired);
      if (found == expected) {
        if (raised == kLookUp) addTo(&claim(token).sightings, 2 * kCountAtLookUp);
        return;
      }
      expected = found;
    }
  }

  /// Starts afresh from a history and biases for distinct tokens. Returns whether this worker met
  /// an id outside the vocabulary, which it leaves out.
  template <class Workers>
  TD_SHARED bool rebuild(int32_t vocab_size, const History& history, Ids biased,
                         const int32_t* bias_bits) const {
    const int32_t worker = Workers::index();
    for (int32_t i = worker; i < codeWords(vocab_size); i += Workers::count()) codes[i] = 0;
    for (uint32_t i = worker; i < capacity; i += Workers::count()) entries[i] = {};
    Workers::sync();
    for (int32_t i = worker; i < biased.size; i += Workers::count()) {
      const int32_t token = biased.data[i];
      claim(token).bias = floatFromBits(bias_bits[i]);
      setBits(codes + token / kPerWord, kLookUp << shiftOf(token));
    }
    Workers::sync();
    bool stray = false;
    for (int32_t i = worker; i < history.length; i += Workers::count()) {
      const int32_t token = history[i];
      if (inRange(token, vocab_size)) {
        note<false>(token, i >= history.prompt_length);
      } else {
        stray = true;
      }
    }
    return stray;
  }

  /// Both tables lie on 16 bytes, with room up to the next multiple.
  template <class Workers>
  TD_SHARED void copyFrom(const TokenMarks& other, int32_t vocab_size) const {
    copyBlocks<Workers>(codes, other.codes, codeWords(vocab_size) * sizeof(uint32_t));
    copyBlocks<Workers>(entries, other.entries, capacity * sizeof(Entry));
  }

 private:
  template <class Workers>
  TD_SHARED static void copyBlocks(void* to, const void* from, size_t bytes) {
    struct __attribute__((aligned(16), may_alias)) Block {
      uint32_t words[4];
    };
    // All of a turn's loads go out before its first store.
    constexpr int32_t kAtOnce = 10;
    const auto last = static_cast<int32_t>((bytes - 1) / sizeof(Block));
    TD_FOR (int32_t first = Workers::index(); first <= last; first += kAtOnce * Workers::count()) {
      Block blocks[kAtOnce];
      for (int32_t n = 0; n < kAtOnce; ++n)
        blocks[n] = static_cast<const Block*>(from)[smaller(first + n * Workers::count(), last)];
      for (int32_t n = 0; n < kAtOnce; ++n) {
        const int32_t at = first + n * Workers::count();
        if (at <= last) static_cast<Block*>(to)[at] = blocks[n];
      }
    }
  }

  TD_SHARED static uint32_t shiftOf(uint32_t token) { return token % kPerWord * 4; }

  TD_SHARED uint32_t home(int32_t token) const {
    const uint32_t hash = static_cast<uint32_t>(token) * 0x9E3779B1U;
    return static_cast<uint32_t>(uint64_t{hash} * capacity >> 32);
  }

  TD_SHARED uint32_t next(uint32_t at) const { return at + 1 == capacity ? 0 : at + 1; }

  TD_SHARED Entry& claim(int32_t token) const {
    for (uint32_t at = home(token);; at = next(at)) {
      const uint32_t found = compareAndSwap(&entries[at].token, Entry::kFree, token);
      if (found == Entry::kFree || found == static_cast<uint32_t>(token)) return entries[at];
    }
  }
};

}  // namespace tokendraw::kernels
