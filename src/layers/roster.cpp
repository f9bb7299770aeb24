#include "layers/roster.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <string_view>

#include "layers/arguments.h"
#include "layers/backend.h"

namespace tokendraw {
namespace {

/// The settings that all ranks must share.
auto commonSettings(const DecoderConfig& config) {
  const std::string_view bias(reinterpret_cast<const char*>(config.bias.data()),
                              config.bias.size() * sizeof(float));
  return std::to_array<std::pair<const char*, int64_t>>(
      {{"vocab_size", config.vocab_size},
       {"max_slots", config.max_slots},
       {"max_length", config.max_length},
       {"max_top_logprobs", config.max_top_logprobs},
       {"max_end_ids", config.max_end_ids},
       {"max_word_tokens", config.max_word_tokens},
       {"max_biases", config.max_biases},
       {"max_drafts", config.max_drafts},
       {"max_beam_width", config.max_beam_width},
       {"shard.max_rows", config.shard.max_rows},
       {"shard.max_top_k", config.shard.max_top_k},
       {"shard.min_p", config.shard.min_p},
       {"the hash of bias", static_cast<int64_t>(std::hash<std::string_view>()(bias))}});
}

struct Card {
  Roster::Range range;
  uint64_t seed;
  std::array<int64_t, std::tuple_size_v<decltype(commonSettings({}))>> settings;
};

std::vector<Card> exchangeCards(const DecoderConfig& config) {
  Collective& collective = *config.shard.collective;
  const int32_t ranks = collective.ranks();
  require(ranks >= 1 && ranks <= kMaxRanks, "shard.collective must have 1 to ", kMaxRanks,
          " ranks, got ", ranks);
  require(kernels::inRange(collective.rank(), ranks), "shard.collective has rank ",
          collective.rank(), " of ", ranks);
  Card own{{config.shard.first_token, config.shard.size}, freshSeed(), {}};
  std::ranges::transform(commonSettings(config), own.settings.begin(),
                         [](const auto& setting) { return setting.second; });
  Allocator allocator(placeOf(config.device));
  const Buffer sent =
      clone({Place::kHost, DataType::kUint8, {sizeof own}, &own}, allocator, config.stream);
  const Buffer received(allocator, DataType::kUint8, {ranks * int64_t{sizeof own}}, config.stream,
                        true);
  collective.allGather(sent.tensor(), received.tensor(), config.stream);
  return download(config.device, static_cast<const Card*>(received.tensor().raw()), ranks,
                  config.stream);
}

void requireTiling(const std::vector<Roster::Range>& shards, int32_t vocab_size) {
  std::vector<size_t> order(shards.size());
  std::ranges::iota(order, 0);
  std::ranges::sort(order, {},
                    [&](size_t rank) { return std::pair(shards[rank].first_token, rank); });
  int64_t covered = 0;
  for (const size_t rank : order) {
    const auto [first, size] = shards[rank];
    require(first >= 0 && size >= 0 && int64_t{first} + size <= vocab_size, "the shard of rank ",
            rank, ", ", size, " tokens from ", first, ", is not within vocab_size ", vocab_size);
    if (size == 0) continue;
    require(first >= covered, "the shard of rank ", rank, " overlaps another at token ", first);
    require(first == covered, "the shards leave a gap at token ", covered);
    covered += size;
  }
  require(covered == vocab_size, "the shards leave a gap at token ", covered);
}

}  // namespace

Roster Roster::gather(const DecoderConfig& config) {
  if (config.shard.collective == nullptr) {
    require(config.shard.first_token == 0 && config.shard.size == 0, "shard.collective is missing");
    return {};
  }
  const std::vector<Card> cards = exchangeCards(config);
  const auto names = commonSettings(config);
  Roster roster{.shards = {}, .seed = cards[0].seed};
  for (const Card& card : cards) {
    for (size_t i = 0; i < names.size(); ++i) {
      require(card.settings[i] == cards[0].settings[i], names[i].first, " is ",
              cards[0].settings[i], " on rank 0 and ", card.settings[i], " on rank ",
              roster.shards.size());
    }
    roster.shards.push_back(card.range);
  }
  requireVocabSize(config.vocab_size);
  requireTiling(roster.shards, config.vocab_size);
  return roster;
}

}  // namespace tokendraw
