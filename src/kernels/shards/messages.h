// What ranks tell each other of a row.
#pragma once

#include <cstddef>

#include "kernels/draw/plan.h"

namespace tokendraw::kernels {

/// Says which draw a message belongs to, so that one that is stale, or comes from a rank that
/// has other requests, is noticed. It is never 0.
TD_SHARED uint32_t stampOf(const RowPlan& plan) {
  const auto owner = static_cast<uint32_t>(plan.owner);
  const auto position = static_cast<uint32_t>(plan.clocks.position);
  return philox({{owner, position, static_cast<uint32_t>(plan.status), 0}}, plan.clocks.seed)
             .words[0] |
         1U;
}

/// Of one number: a shard's best value, or its count of tokens down to a rank.
struct NumberMessage {
  uint32_t stamp;
  uint32_t bits;
};

/// A shard's candidates, with ids that count from its first tile. Three lists follow.
struct OfferMessage {
  uint32_t stamp;
  Status status;
  int32_t origin;  ///< The first tile's first token.
  float top;
  int32_t listed;
  int32_t top_count;
  Distribution raw;
  Tally kept;  ///< Without top-k, relative to `top`.

  struct Limits {
    int32_t candidates;
    int32_t top_count;

    constexpr int64_t bytes() const {
      return static_cast<int64_t>(sizeof(OfferMessage) + sizeof(Rank) * (candidates + top_count) +
                                  sizeof(float) * (candidates + candidates % 2));
    }
  };

  TD_SHARED Rank* candidates() { return reinterpret_cast<Rank*>(this + 1); }
  TD_SHARED Rank* rawBest(Limits limits) { return candidates() + limits.candidates; }
  /// The candidates' logits as they were handed in.
  TD_SHARED float* rawValues(Limits limits) {
    return reinterpret_cast<float*>(rawBest(limits) + limits.top_count);
  }
};

/// The draw of a whole row that was dealt to one rank. Its best ids and their values follow.
struct DrawMessage {
  uint32_t stamp;
  Draw draw;

  static constexpr int64_t bytes(int32_t top_count) {
    return static_cast<int64_t>(sizeof(DrawMessage) +
                                (sizeof(int32_t) + sizeof(float)) * top_count);
  }

  TD_SHARED int32_t* topIds() { return reinterpret_cast<int32_t*>(this + 1); }
  TD_SHARED float* topLogprobs(int32_t top_count) {
    return reinterpret_cast<float*>(topIds() + top_count);
  }
};

/// Messages of one size, end to end.
template <class Message>
struct Messages {
  std::byte* start = nullptr;
  int64_t size = sizeof(Message);

  TD_SHARED Message& operator[](int64_t index) const {
    return *reinterpret_cast<Message*>(start + index * size);
  }
};

/// One all-gather: this rank's message for each row, and all ranks', rank by rank.
template <class Message>
struct Exchange {
  Messages<Message> sent;
  Messages<Message> received;
};

/// The buffers of one call.
struct ShardPost {
  int32_t ranks = 0;
  int32_t rows = 0;
  OfferMessage::Limits limits = {};
  Exchange<NumberMessage> tops;  ///< Null if the call does not exchange them; likewise `counts`.
  Exchange<OfferMessage> offers;
  Exchange<NumberMessage> counts;
  Rank* counted = nullptr;  ///< For each row, the rank to count down to, or `kNoToken`.
  Exchange<DrawMessage> draws;

  template <class Message>
  TD_SHARED Message& from(const Exchange<Message>& exchange, int32_t rank, int32_t row) const {
    return exchange.received[int64_t{rank} * rows + row];
  }
};

}  // namespace tokendraw::kernels
