// What a row asks for and what it gets.
//
// A "job" is the front of one public call. It has `LogitRows logits`, says in `kEdits` whether its
// rows can have edits or bans (if not, the plan's are left unset), and gives each row
//   prepare(row, plan)                starts the plan, on worker 0, from no memory but the job's;
//   preparedFully()                   says whether that settled the plan's `Needs`;
//   open<Workers>(row, plan)          completes it, through worker 0;
//   close<Workers>(row, plan, draw)   commits and reports the result;
//   handOver<Workers>(row, plan, draw, scratch)   does so instead, if it has edits and the plan has
//                                     a `Handover`, with `kHandoverScratchBytes` at `scratch`.
#pragma once

#include "kernels/draw/clocks.h"
#include "kernels/draw/residual.h"
#include "kernels/edits/bans.h"
#include "kernels/edits/ending.h"
#include "kernels/numbers.h"
#include "tokendraw/request.h"
#include "tokendraw/speculation.h"

namespace tokendraw::kernels {

struct LogitRows {
  Floats values = {};
  int64_t pitch = 0;
  int32_t rows = 0;
  int32_t vocab_size = 0;

  TD_SHARED Floats row(int32_t index) const { return values + index * pitch; }
};

constexpr bool validTemperature(float value) { return value >= 0 && value < kInfinity; }
constexpr bool validTopK(int64_t value) { return value >= -1; }
constexpr bool validProbability(float value) { return value >= 0 && value <= 1; }

/// The setters take valid values, and do once the arithmetic that a draw should not wait for.
struct Sampling {
  float temperature = 1;
  float factor = static_cast<float>(2 / kLn2);  ///< Of the `Scale` at this temperature.
  int32_t top_k = 0;                            ///< 0 when it keeps everything.
  float top_p = 1;
  double log_min_p = -kInfinity;
  float top_elsewhere = -kInfinity;  ///< For min-p in a shard: the best value of the whole row.

  TD_SHARED void setTemperature(float value) {
    // The least keeps `factor` finite.
    temperature = value == 0 ? 0 : larger(value, 0x1p-120F);
    factor = Scale::factorFor(value == 0 ? 1 : temperature);
  }
  TD_SHARED void setTopK(int64_t value, int32_t vocab_size) {
    top_k = value > 0 && value < vocab_size ? static_cast<int32_t>(value) : 0;
  }
  TD_SHARED void setMinP(float value) {
    log_min_p = value > 0 ? naturalLog(double{value}) : -kInfinity;
  }

  TD_SHARED static Sampling of(float temperature, int64_t top_k, float top_p, float min_p,
                               int32_t vocab_size) {
    Sampling sampling;
    sampling.setTemperature(temperature);
    sampling.setTopK(top_k, vocab_size);
    sampling.top_p = top_p;
    sampling.setMinP(min_p);
    return sampling;
  }

  constexpr bool greedy() const { return temperature == 0 || top_k == 1 || top_p == 0; }
  constexpr bool hasMinP() const { return log_min_p > -kInfinity; }
  constexpr bool filters() const { return top_k > 0 || top_p < 1 || hasMinP(); }
};

/// Up to this k, top-k lists its tokens at once.
inline constexpr int32_t kMaxListedTopK = 128;
/// Up to this one, it lists them if it cannot do without its cut; beyond, it finds only their
/// floor.
inline constexpr int32_t kMaxListedBest = kMaxTopLogprobs;

/// What turns the raw logits into the processed ones, in this order.
struct Edits {
  Floats shared_bias = {};
  int32_t shared_bias_size = 0;  ///< With its padding.
  TokenMarks marks = {};
  Penalties penalties = {};
  const uint32_t* mask = nullptr;
  /// Whether no mark raises a value. A tile whose best token is unmarked then keeps its maximum.
  bool marks_only_lower = false;
  /// Drafts that the penalties count though the marks do not have them.
  Ids pending = {};
  Pivot pivot = {};

  TD_SHARED bool any() const {
    return shared_bias.data != nullptr || marks.codes != nullptr || mask != nullptr;
  }
};

enum class View { kProcessed, kRaw };

struct Wants {
  bool logprob = false;
  bool rank = false;
  bool kept = false;      ///< The kept set's size and the log-probability within it.
  bool tempered = false;  ///< The log-probability after edits and temperature, with no filter.
  int32_t top_count = 0;
  int32_t* top_ids = nullptr;
  float* top_logprobs = nullptr;
  // For a shard: the raw and the processed list as they are, and a rank to count down to.
  Rank* top_ranks = nullptr;
  Rank* list = nullptr;
  Rank counted = kNoToken;

  constexpr bool raw() const { return logprob || rank || top_count > 0; }

  TD_SHARED void writeTop(int32_t place, Rank token, const Normalizer& whole) const {
    if (top_ids != nullptr) top_ids[place] = tokenOf(token);
    if (top_logprobs != nullptr) top_logprobs[place] = whole.logprob(valueOf(token));
    if (top_ranks != nullptr) top_ranks[place] = token;
  }
};

/// A row whose result others need before anything is committed.
enum class Handover : uint8_t {
  kNone,
  kDraw,
  /// With top-k it stops at the list. Raw results are wanted even if nothing can be drawn.
  kList,
};

inline constexpr size_t kHandoverScratchBytes = 16384;

struct RowPlan {
  /// With any other status the row is not read.
  Status status = Status::kRunning;
  /// The job's own name for the request, if it has one.
  int32_t owner = -1;
  /// If not negative, this token is reported in place of a drawn one.
  int32_t given_token = -1;
  Handover handover = Handover::kNone;
  int32_t beam = 0;
  Sampling sampling = {};
  Clocks clocks = {};
  Wants wants = {};
  Edits edits = {};
  Bans bans = {};
  Progress progress = {};
  /// If it has logits, the given token is a draft to judge by rejection sampling.
  Proposal proposal = {};
  /// Room for the drafts that the row follows.
  int32_t pending[kMaxDrafts];
  int32_t pending_in_shard[kMaxDrafts];

  TD_SHARED bool edited() const { return edits.any() || bans.any(); }
};

/// What follows from a plan. It is worked out once, and without branches, because on the GPU a
/// row's latency is the number of instructions on its path.
class Needs {
 public:
  enum Flag : uint32_t {
    kGreedy = 1 << 0,
    kList = 1 << 1,        ///< Top-k is small enough to list its tokens.
    kTileClocks = 1 << 2,  ///< The race is run over tiles.
    kEdits = 1 << 3,
    kMass = 1 << 4,
    kUnmaskedCount = 1 << 5,
    kRaw = 1 << 6,
    kRawIsProcessed = 1 << 7,
    kReport = 1 << 8,      ///< More than the token is wanted.
    kKept = 1 << 9,        ///< The kept set is wanted.
    kGiven = 1 << 10,      ///< The token is given.
    kExactMass = 1 << 11,  ///< Without it, a back end may leave estimates for the tiles' masses.
    kFilter = 1 << 12,     ///< Top-k, top-p or min-p is on.
    kWideLooks = 1 << 13,  ///< Second looks at many tiles are likely.
    kListAlone = 1 << 14,  ///< See `Handover::kList`.
    kPivot = 1 << 15,      ///< Maxima that marks touch are not known until the raw mass is.
  };

  Needs() = default;
  TD_SHARED Needs(const RowPlan& plan, bool edited) {
    const Sampling& sampling = plan.sampling;
    const Wants& wants = plan.wants;
    const auto when = [](bool condition, uint32_t flags) { return condition ? flags : 0; };
    const uint32_t whole_row = when(plan.given_token < 0, kTileClocks);
    const uint32_t unfiltered =
        when(wants.kept, sampling.hasMinP() ? kWideLooks : kMass | kUnmaskedCount);
    const uint32_t without_top_k =
        whole_row | (sampling.top_p < 1 ? kMass | kWideLooks : unfiltered);
    const uint32_t with_top_k = sampling.top_k <= kMaxListedTopK ? kList : whole_row | kWideLooks;
    flags_ = sampling.greedy() ? kGreedy : sampling.top_k == 0 ? without_top_k : with_top_k;
    flags_ |= when(sampling.filters(), kFilter);
    flags_ |= when(edited, kEdits) | when(wants.raw(), kRaw | kReport) |
              when(wants.kept, kKept | kExactMass | kReport) |
              when(wants.tempered, kExactMass | kReport | when(sampling.temperature > 0, kMass)) |
              when(plan.given_token >= 0, kGiven | kReport);
    flags_ |= when(plan.proposal.logits.data != nullptr, kTileClocks);
    const bool alike = (flags_ & (kRaw | kMass | kEdits)) == (kRaw | kMass);
    flags_ |= when(alike, when(sampling.temperature == 1, kRawIsProcessed));
  }

  /// For a plan with a handover, apart since most have none.
  TD_SHARED void addHandover(const RowPlan& plan) {
    flags_ |= kReport | (plan.edits.pivot.wanted ? kPivot : 0U);
    if (plan.handover != Handover::kList) return;
    flags_ |= kListAlone;
    if (!any(kGreedy) && plan.sampling.top_k > 0) flags_ = (flags_ | kList) & ~kTileClocks;
  }

  /// For code that has found `kReport` off: it lets the compiler drop what that rules out.
  TD_SHARED Needs unreported() const {
    Needs known;
    known.flags_ = flags_ & ~(kKept | kGiven | kListAlone);
    return known;
  }

  TD_SHARED bool only(uint32_t flags) const { return flags_ == flags; }
  TD_SHARED bool any(uint32_t flags) const { return (flags_ & flags) != 0; }

 private:
  uint32_t flags_;
};

struct Draw {
  Status status = Status::kRunning;
  int32_t token = 0;
  float logprob = kNotANumber;
  float sampled_logprob = kNotANumber;
  float tempered_logprob = kNotANumber;
  int32_t rank = 0;
  int32_t kept_size = 0;
  int32_t top_count = 0;         ///< How many entries of `top_ids` and `top_logprobs` are written.
  bool accepted = false;         ///< Whether a proposal's draft stands.
  Distribution drawn_from = {};  ///< If the kept set was wanted.

  // For a handover.
  float top = -kInfinity;  ///< The best processed value.
  float value = 0;         ///< The token's.
  int32_t listed = 0;
  const Rank* list = nullptr;
  Distribution raw = {};
};

template <class Workers, class Job>
TD_SHARED void closeRow(const Job& job, int32_t row, const RowPlan& plan, const Draw& draw,
                        void* scratch) {
  if constexpr (Job::kEdits) {
    if (plan.handover != Handover::kNone)
      return job.template handOver<Workers>(row, plan, draw, scratch);
  }
  job.template close<Workers>(row, plan, draw);
}

}  // namespace tokendraw::kernels
