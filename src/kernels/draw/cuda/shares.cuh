// Two ways for a warp to go through its tiles, in a race with only a temperature.
//
// Both start to load when they are made. In `run(clocks, temperature, bar, enter)`, some lane calls
// `enter(value, clock, token)` once for each token whose score may reach `bar()`, and for some
// others. The bar must not fall, and is called only if `kSifts`.
#pragma once

#include "kernels/draw/cuda/lead.cuh"
#include "kernels/draw/cuda/loose_group.cuh"
#include "kernels/draw/cuda/reader.cuh"

namespace tokendraw::kernels::cuda {

/// The tiles from `first` on, `stride` apart.
struct WarpShare {
  Floats logits;
  int vocab_size;
  int first;
  int stride;
};

/// For a share of one tile. All tokens get their clocks while the logits are on their way.
class LoneTile {
 public:
  static constexpr size_t kSharedBytesPerWarp = 0;
  static constexpr bool kSifts = false;

  TD_SHARED explicit LoneTile(const WarpShare& share)
      : type_(share.logits.type), first_(firstTokenOfLane(share.first)) {
    loaded_.load(share.logits, share.vocab_size, groupOfLane(share.first));
  }

  template <class Bar, class Enter>
  TD_SHARED void run(const Clocks& clocks, float /*temperature*/, Bar /*bar*/, Enter enter) const {
    const Values own_clocks = clocksOfGroup(clocks, first_);
    enterGroup(loaded_.values(type_), own_clocks, first_, enter);
  }

 private:
  DataType type_;
  int first_;
  LooseGroup loaded_;
};

/// For any share. A tile's earliest clock rules out most tiles, and the least random word of each
/// group nearly all others.
template <class Logit, bool kAligned>
class Sieve {
  using RowReader = Reader<Logit, kAligned, Editing::kNone>;
  static constexpr int kBatch = RowReader::kBatch;
  static_assert(kLanes % kBatch == 0);
  using Stash = Several<Several<Packed<Logit>, kLanes>, kBatch>;

 public:
  static constexpr size_t kSharedBytesPerWarp = sizeof(Stash);
  static constexpr bool kSifts = true;

  TD_SHARED explicit Sieve(const WarpShare& share)
      : reader_({share.logits.data, share.vocab_size, tileCount(share.vocab_size)}),
        first_(share.first),
        stride_(share.stride) {
    load();
  }

  template <class Bar, class Enter>
  TD_SHARED void run(const Clocks& clocks, float temperature, Bar bar, Enter enter) {
    float needed = -kInfinity;
    const auto may_reach = [&](float score) { return __any_sync(kAllLanes, !(score < needed)); };
    RoughTileClock own_clock{};
    TD_FOR (int lane = 0; hasTiles(); lane = (lane + kBatch) % kLanes) {
      if (lane == 0) own_clock = clocks.roughTile(first_ + laneIndex() * stride_);
      const auto clock_at = [&](int n) {
        return RoughTileClock{__shfl_sync(kAllLanes, own_clock.bits, lane + n)};
      };
      const auto logits = reader_.settle(loaded_, groups());
      Several<float, kBatch> maxima;
      float highest = -kInfinity;
#pragma unroll
      for (int n = 0; n < kBatch; ++n) {
        maxima.at[n] = logits.at[n].maximum();
        highest = maxOrNan(highest, earlyScore(maxima.at[n], clock_at(n).earliest(), temperature));
      }
      const bool hopeful = may_reach(highest);
      if (hopeful) keep(logits);
      int tile = first_;
      first_ += kBatch * stride_;
      load();
      if (!hopeful) continue;

      if (const int n = laneIndex() - lane; inRange(n, kBatch)) {
        const auto place = static_cast<int>(own_clock.bits % kTileSize);
        enter(take(n, place), own_clock.earliest(), (tile + n * stride_) * kTileSize + place);
      }
      __syncwarp();
      needed = bar();
      TD_FOR (int n = 0; n < kBatch; ++n, tile += stride_) {
        const float maximum = maxima.at[0];
#pragma unroll
        for (int i = 1; i < kBatch; ++i) maxima.at[i - 1] = maxima.at[i];
        const RoughTileClock clock = clock_at(n);
        if (!may_reach(earlyScore(maximum, clock.earliest(), temperature))) continue;
        const int first = firstTokenOfLane(tile);
        const float least_clock = leastLaterClock(clocks, clock, first);
        if (!may_reach(earlyScore(maximum, least_clock, temperature))) continue;
        const Packed<Logit> kept = stash().at[n].at[laneIndex()];
        enterGroup(kept.unpack(), clocksOfGroup(clocks, clock, first), first, enter);
        needed = bar();
      }
    }
  }

 private:
  TD_SHARED bool hasTiles() const { return first_ < reader_.row().tiles; }

  TD_SHARED Several<int, kBatch> groups() const {
    Several<int, kBatch> groups;
#pragma unroll
    for (int n = 0; n < kBatch; ++n) groups.at[n] = groupOfLane(first_ + n * stride_);
    return groups;
  }

  TD_SHARED void load() {
    if (hasTiles()) loaded_ = reader_.loadLogits(groups());
  }

  /// Loads return in order, so a second one, even from the cache, would wait for the next batch.
  TD_SHARED static Stash& stash() {
    extern __shared__ uint4 dynamic_shared[];
    return reinterpret_cast<Stash*>(dynamic_shared)[warpIndex()];
  }

  TD_SHARED static void keep(const Several<Packed<Logit>, kBatch>& logits) {
#pragma unroll
    for (int n = 0; n < kBatch; ++n) stash().at[n].at[laneIndex()] = logits.at[n];
    __syncwarp();
  }

  /// Masks the token, so that it is not entered again with its group.
  TD_SHARED static float take(int n, int place) {
    char* const address = reinterpret_cast<char*>(&stash().at[n]) + place * sizeof(Logit);
    const uint32_t masked = Packed<Logit>::kMaskedWord;
    Logit logit;
    memcpy(&logit, __builtin_assume_aligned(address, sizeof logit), sizeof logit);
    memcpy(__builtin_assume_aligned(address, sizeof logit), &masked, sizeof logit);
    return readLogit(widen(logit));
  }

  /// No token of the group but the tile's earliest has a clock below this, since -ln(1 - u) > u.
  TD_SHARED static float leastLaterClock(const Clocks& clocks, RoughTileClock of_tile, int first) {
    uint32_t least = ~0U;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const PhiloxWords random = clocks.tokenWords(first + 4 * half);
#pragma unroll
      for (const uint32_t word : random.words) least = smaller(least, word);
    }
    return fmaf(static_cast<float>(least), 0x1p-32F, of_tile.earliest());
  }

  RowReader reader_;
  int first_;
  int stride_;
  Several<typename RowReader::Stored, kBatch> loaded_;
};

}  // namespace tokendraw::kernels::cuda
