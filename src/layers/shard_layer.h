// Runs a step or a verification over a vocabulary that is split over ranks.
#pragma once

#include <random>

#include "kernels/shards/shard_job.h"
#include "layers/backend.h"
#include "layers/roster.h"

namespace tokendraw {

class ShardLayer {
 public:
  ShardLayer(const DecoderConfig& config, Roster roster, const Backend& backend,
             Allocator& allocator);

  /// Refuses a request that the limits set at construction do not cover.
  void admit(const Request& request, const kernels::Sampling& sampling) const;
  /// The same on every rank.
  uint64_t freshSeed() { return seeds_(); }

  /// This rank's columns, as rows whose `vocab_size` is the whole vocabulary's.
  kernels::LogitRows checkLogits(const Tensor& logits) const;
  int32_t columns() const { return shard_.size; }

  /// Does what the back end's `draw` would with whole rows. If a collective throws, nothing is
  /// committed.
  void draw(const kernels::StepJob& job, Stream stream) const;
  void draw(const kernels::SpeculationJob& job, Stream stream) const;

 private:
  struct Room {
    Buffer sent;
    Buffer received;
  };

  template <class Job>
  void exchangeCandidates(const Job& job, bool ranks_wanted, Stream stream) const;
  template <class Job>
  void dealRows(const Job& job, Stream stream) const;

  /// The logits from the start of the first token's tile.
  kernels::LogitRows fromTileStart(const kernels::LogitRows& logits, Stream stream) const;
  /// This rank's `share` of the rows, whole.
  kernels::LogitRows collectRows(const kernels::LogitRows& logits, int32_t share, int32_t own_rows,
                                 Stream stream) const;
  template <class Message>
  static kernels::Exchange<Message> exchangeIn(const Room& room, int64_t message_bytes);
  void allGather(const Room& room, int64_t bytes, Stream stream) const;
  int32_t ranks() const { return static_cast<int32_t>(roster_.shards.size()); }

  Shard shard_;
  int32_t vocab_size_;
  int32_t origin_;
  Roster roster_;
  const Backend& backend_;
  kernels::OfferMessage::Limits limits_;
  std::mt19937_64 seeds_;

  Buffer logits_;  ///< Spliced: from the tile's start, or whole rows.
  Room columns_;
  Room results_;  ///< Offers or draws.
  Room tops_;
  Room counts_;
  Buffer counted_;
};

}  // namespace tokendraw
