#include "layers/shard_layer.h"

#include <array>
#include <utility>

#include "kernels/shards/combine.h"
#include "kernels/shards/splice.h"
#include "layers/arguments.h"

namespace tokendraw {
namespace {

using namespace kernels;

/// Keeps the number of indices of a splice within int32.
constexpr int32_t kMaxShardRows = 1 << 20;
static_assert(kMaxShardTopK <= kMaxListedTopK);
constexpr int64_t kWidestLogit = sizeof(float);

/// Rows of this pitch start on 16 bytes, and are never empty.
constexpr int64_t pitchFor(int32_t columns) { return int64_t{divideUp(larger(columns, 1), 8)} * 8; }

Tensor bytesOf(const Buffer& buffer, int64_t count) { return buffer.tensor().view({count}); }

}  // namespace

ShardLayer::ShardLayer(const DecoderConfig& config, Roster roster, const Backend& backend,
                       Allocator& allocator)
    : shard_(config.shard),
      vocab_size_(config.vocab_size),
      origin_(shard_.size > 0 ? tileOf(shard_.first_token) * kTileSize : 0),
      roster_(std::move(roster)),
      backend_(backend),
      limits_{shard_.max_top_k, config.max_top_logprobs},
      seeds_(roster_.seed) {
  if (shard_.max_rows == 0) shard_.max_rows = smaller(config.max_slots, kMaxShardRows);
  requireWithin("shard.max_rows", shard_.max_rows, 1, kMaxShardRows);
  requireWithin("shard.max_top_k", shard_.max_top_k, 0, kMaxShardTopK);
  const auto bytes = [&](int64_t count) {
    return Buffer(allocator, DataType::kUint8, {count}, config.stream, true);
  };
  const auto gathering = [&](int64_t count) { return Room{bytes(count), bytes(count * ranks())}; };
  const int64_t rows = shard_.max_rows;
  if (shard_.max_top_k > 0) {
    if (shard_.first_token != origin_ || shard_.size == 0)
      logits_ = bytes(rows * pitchFor(shard_.size + kTileSize) * kWidestLogit);
    results_ = gathering(rows * limits_.bytes());
    tops_ = gathering(rows * int64_t{sizeof(NumberMessage)});
    counts_ = gathering(rows * int64_t{sizeof(NumberMessage)});
    counted_ = Buffer(allocator, DataType::kUint64, {rows}, config.stream, true);
    return;
  }
  const int64_t share = divideUp(shard_.max_rows, ranks());
  int64_t all_pitches = 0;
  for (const Roster::Range& other : roster_.shards) all_pitches += pitchFor(other.size);
  columns_ = {bytes(share * ranks() * pitchFor(shard_.size) * kWidestLogit),
              bytes(share * all_pitches * kWidestLogit)};
  logits_ = bytes(share * pitchFor(vocab_size_) * kWidestLogit);
  results_ = gathering(share * DrawMessage::bytes(limits_.top_count));
}

void ShardLayer::admit(const Request& request, const Sampling& sampling) const {
  require(request.beam_width == 1, "beam_width must be 1 with a split vocabulary, got ",
          request.beam_width);
  if (shard_.max_top_k == 0 || sampling.greedy()) return;
  require(sampling.top_k <= shard_.max_top_k, "top_k is ", request.top_k,
          ", and shard.max_top_k is ", shard_.max_top_k);
  if (sampling.top_k > 0) return;
  require(sampling.top_p == 1, "top_p is ", request.top_p,
          " with no top_k, which needs a shard.max_top_k of 0");
  require(shard_.min_p || !sampling.hasMinP(), "min_p is ", request.min_p,
          " with no top_k, and shard.min_p is false");
}

LogitRows ShardLayer::checkLogits(const Tensor& logits) const {
  LogitRows rows;
  if (shard_.size > 0) {
    rows = tokendraw::checkLogits(logits, shard_.size, backend_.device());
  } else {
    // Nothing is read, so the tensor may be absent; it still tells the type and the rows.
    const DataType type = logits.type();
    require(logits.shape().rank() == 2 &&
                (type == DataType::kFp32 || type == DataType::kFp16 || type == DataType::kBf16),
            "logits must have 2 axes and be fp32, fp16 or bf16, even for an empty shard");
    rows = {{nullptr, type}, 0, static_cast<int32_t>(smaller(logits.shape()[0], kMaxRows))};
  }
  require(rows.rows <= shard_.max_rows, "logits has ", rows.rows, " rows, and shard.max_rows is ",
          shard_.max_rows);
  rows.vocab_size = vocab_size_;
  return rows;
}

void ShardLayer::draw(const StepJob& job, Stream stream) const {
  if (job.logits.rows == 0) return;
  if (shard_.max_top_k == 0) return dealRows(job, stream);
  exchangeCandidates(job, job.outputs.ranks != nullptr, stream);
}

void ShardLayer::draw(const SpeculationJob& job, Stream stream) const {
  if (shard_.max_top_k == 0) return dealRows(job, stream);
  exchangeCandidates(job, job.call.step.outputs.ranks != nullptr, stream);
}

template <class Job>
void ShardLayer::exchangeCandidates(const Job& job, bool ranks_wanted, Stream stream) const {
  constexpr int64_t kNumberBytes = sizeof(NumberMessage);
  const int32_t rows = job.logits.rows;
  ShardPost post;
  post.ranks = ranks();
  post.rows = rows;
  post.limits = limits_;
  post.offers = exchangeIn<OfferMessage>(results_, limits_.bytes());
  if (shard_.min_p) post.tops = exchangeIn<NumberMessage>(tops_, kNumberBytes);
  if (ranks_wanted) post.counts = exchangeIn<NumberMessage>(counts_, kNumberBytes);
  post.counted = counted_.data<Rank>();

  const LogitRows logits = fromTileStart(job.logits, stream);
  const auto round = [&](ShardRound::Kind kind, const Room& room, int64_t message_bytes) {
    backend_.draw(ShardJob<Job>{logits, job, {kind, 0, origin_, post}}, stream);
    allGather(room, rows * message_bytes, stream);
  };
  if (shard_.min_p) round(ShardRound::kTops, tops_, kNumberBytes);
  round(ShardRound::kOffers, results_, limits_.bytes());
  if (ranks_wanted) {
    backend_.run(CombineTask<Job>{job, post, false}, rows, stream);
    round(ShardRound::kCounts, counts_, kNumberBytes);
  }
  backend_.run(CombineTask<Job>{job, post}, rows, stream);
}

template <class Job>
void ShardLayer::dealRows(const Job& job, Stream stream) const {
  const int32_t rows = job.logits.rows;
  const int32_t share = divideUp(rows, ranks());
  const int32_t first_row = shard_.collective->rank() * share;
  const int64_t message_bytes = DrawMessage::bytes(limits_.top_count);
  ShardPost post;
  post.limits = limits_;
  post.draws = exchangeIn<DrawMessage>(results_, message_bytes);
  const LogitRows whole =
      collectRows(job.logits, share, std::clamp(rows - first_row, 0, share), stream);
  backend_.draw(ShardJob<Job>{whole, job, {ShardRound::kDealt, first_row, 0, post}}, stream);
  allGather(results_, share * message_bytes, stream);
  backend_.run(CombineTask<Job>{job, post}, rows, stream);
}

LogitRows ShardLayer::fromTileStart(const LogitRows& logits, Stream stream) const {
  if (!logits_.tensor()) return {logits.values, logits.pitch, logits.rows, shard_.size};
  const int32_t masked = shard_.size > 0 ? shard_.first_token - origin_ : 1;
  const int32_t columns = masked + shard_.size;
  SpliceTask task{logits.values, logits_.tensor().raw(), pitchFor(columns), columns, masked};
  if (shard_.size > 0) task.pieces[task.count++] = {0, logits.pitch, masked, shard_.size};
  backend_.run(task, logits.rows * task.chunks(), stream);
  return {{task.to, logits.values.type}, task.pitch, logits.rows, columns};
}

LogitRows ShardLayer::collectRows(const LogitRows& logits, int32_t share, int32_t own_rows,
                                  Stream stream) const {
  const DataType type = logits.values.type;
  const auto logit_bytes = static_cast<int64_t>(sizeOf(type));
  SpliceTask pack{logits.values, columns_.sent.tensor().raw(), pitchFor(shard_.size), shard_.size};
  pack.pieces[pack.count++] = {0, logits.pitch, 0, shard_.size};
  backend_.run(pack, logits.rows * pack.chunks(), stream);

  SpliceTask join{{columns_.received.tensor().raw(), type},
                  logits_.tensor().raw(),
                  pitchFor(vocab_size_),
                  vocab_size_};
  std::array<int64_t, kMaxRanks> sizes{};
  int64_t received = 0;
  for (const auto [first_token, size] : roster_.shards) {
    sizes[join.count] = share * pitchFor(size) * logit_bytes;
    join.pieces[join.count++] = {received, pitchFor(size), first_token, size};
    received += share * pitchFor(size);
  }
  shard_.collective->allToAll(bytesOf(columns_.sent, share * pack.pitch * ranks() * logit_bytes),
                              bytesOf(columns_.received, received * logit_bytes),
                              std::span(sizes).first(ranks()), stream);
  backend_.run(join, own_rows * join.chunks(), stream);
  return {{join.to, type}, join.pitch, own_rows, vocab_size_};
}

template <class Message>
Exchange<Message> ShardLayer::exchangeIn(const Room& room, int64_t message_bytes) {
  return {{static_cast<std::byte*>(room.sent.tensor().raw()), message_bytes},
          {static_cast<std::byte*>(room.received.tensor().raw()), message_bytes}};
}

void ShardLayer::allGather(const Room& room, int64_t bytes, Stream stream) const {
  shard_.collective->allGather(bytesOf(room.sent, bytes), bytesOf(room.received, bytes * ranks()),
                               stream);
}

}  // namespace tokendraw
