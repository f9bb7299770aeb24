// A beam search's step. Each row offers its beam's best tokens, and the last to do so merges them.
#pragma once

#include "kernels/beams/search.h"

namespace tokendraw::kernels {

/// It overlays the row's list, which only the part before `beams` may do.
struct AdvanceScratch {
  static constexpr int32_t kKeys = kMaxCandidates - kMaxBeamWidth;
  /// The first keys of each beam, so that the merge seldom waits for memory.
  CandidateKey keys[kKeys];
  CandidateKey heads[kMaxBeamWidth];
  Beam beams[kMaxBeamWidth];  ///< As they were before the step.
  CandidateKey going[kMaxBeamWidth];
  CandidateKey ending[kMaxBeamWidth];
  int32_t heirs[kMaxBeamWidth];  ///< Each beam's first child, or -1.
};

static_assert(sizeof(AdvanceScratch) <= kHandoverScratchBytes &&
              offsetof(AdvanceScratch, beams) >= kMaxCandidates * sizeof(Rank));

class BeamAdvance {
 public:
  TD_SHARED BeamAdvance(const BeamSearch& search, const RowPlan& plan, void* scratch)
      : search_(search),
        plan_(plan),
        scratch_(*static_cast<AdvanceScratch*>(scratch)),
        progress_(search.state().progress),
        width_(progress_.settings.width),
        window_(smaller(AdvanceScratch::kKeys / width_, plan.sampling.top_k + 1)) {}

  /// Returns true, to `Workers::Few` of one row, once the search's state is that after the step.
  /// Raw log-probabilities are found only if `logits` is there.
  template <class Workers>
  TD_SHARED bool run(const Draw& draw, Floats logits) {
    SearchState& state = search_.state();
    const Beam own = state.beams[plan_.beam];
    TD_FOR (int32_t i = Workers::index(); i < width_; i += Workers::count())
      scratch_.beams[i] = state.beams[i];
    offer<Workers>(own, draw, logits);
    if (plan_.edits.pending.size > 0 && plan_.beam < progress_.live &&
        own.own_marks != own.read_marks) {
      marksOf(own.own_marks).copyFrom<Workers>(plan_.edits.marks, search_.vocabSize());
    }
    if (!Workers::arriveLast(&state.rows_done, width_)) return false;

    TD_FOR (int32_t i = Workers::index(); i < width_ * window_; i += Workers::count())
      scratch_.keys[i] = candidatesOf(i / window_)[i % window_].key;
    Workers::sync();
    using Few = typename Workers::Few;
    if (Workers::index() >= Few::count()) return false;
    merge<Few>();
    Few::sync();
    if (Few::index() == 0) state.progress = progress_;
    return true;
  }

  TD_SHARED Ending ending() const { return progress_.ending; }

 private:
  TD_SHARED const StopCriteria& criteria() const { return plan_.progress.stop_criteria; }
  TD_SHARED TokenMarks marksOf(int32_t column) const {
    return search_.marks(column, plan_.edits.marks.capacity);
  }
  TD_SHARED const Candidate* candidatesOf(int32_t beam) const {
    return search_.candidates(scratch_.beams[beam].column);
  }

  /// A key of 0 ends the list, and one of +inf says that the row is invalid.
  template <class Workers>
  TD_SHARED void offer(const Beam& own, const Draw& draw, Floats logits) const {
    Candidate* candidates = search_.candidates(own.column);
    const float diversity = progress_.settings.diversity_rate * static_cast<float>(plan_.beam);
    TD_FOR (int32_t i = Workers::index(); i < draw.listed; i += Workers::count()) {
      const int32_t token = tokenOf(draw.list[i]);
      const Normalizer whole(draw.raw.scale, draw.raw.mass);
      const float logprob = whole.logprob(valueOf(draw.list[i]));
      const Ending ending = criteria().after<OneWorker>(plan_.bans.history, token);
      const bool ends = ending.status == Status::kEndId || ending.status == Status::kStopWord;
      candidates[i] = {CandidateKey::of(own.sum + logprob + diversity, plan_.beam, i, ends), token,
                       ending.stop_word, logprob,
                       logits.data != nullptr ? whole.logprob(logits[token]) : 0};
    }
    if (Workers::index() != 0) return;
    const bool invalid = draw.status == Status::kInvalidLogits;
    candidates[draw.listed].key =
        CandidateKey::of(invalid ? kInfinity : -kInfinity, plan_.beam, 0, false);
  }

  template <class Few>
  TD_SHARED void merge() {
    const bool last = progress_.generated + 1 >= criteria().max_new_tokens;
    const auto considered =
        static_cast<int32_t>(progress_.settings.considered(criteria().end_ids.size));
    TD_FOR (int32_t i = Few::index(); i < width_; i += Few::count())
      scratch_.heads[i] = scratch_.keys[i * window_];
    uint64_t own = bestOwnHead<Few>();
    CandidateKey next{Few::largest(own)};
    if (next.score() == kInfinity) {
      progress_.ending = {Status::kInvalidLogits};
      return;
    }
    int32_t going = 0;
    int32_t ending = 0;
    TD_FOR (int32_t rank = 0; next.bits != 0;) {
      const bool finishes = rank < width_ && (last || next.ends());
      const bool first = own == next.bits;
      if (first && finishes) scratch_.ending[ending] = next;
      if (first && !next.ends()) scratch_.going[going] = next;
      ending += finishes ? 1 : 0;
      going += next.ends() ? 0 : 1;
      if (++rank == considered || going == width_) break;
      if (first) own = advanceHead<Few>(next);
      next.bits = Few::largest(own);
    }
    Few::sync();
    if (ending > 0) finish<Few>(ending);
    const float best_sum = reorder<Few>(going);
    ++progress_.generated;
    progress_.live = going;
    if (!last && going > 0 && !settled(best_sum)) return;
    progress_.ending = {Status::kNoCandidate};
    if (progress_.finished > 0) progress_.ending = search_.state().pool[extreme<Few>(true)].ending;
  }

  /// A worker alone touches the heads of its beams.
  template <class Few>
  TD_SHARED uint64_t bestOwnHead() const {
    uint64_t own = 0;
    TD_FOR (int32_t i = Few::index(); i < width_; i += Few::count())
      own = larger(own, scratch_.heads[i].bits);
    return own;
  }

  template <class Few>
  TD_SHARED uint64_t advanceHead(CandidateKey taken) {
    const int32_t place = taken.place() + 1;
    const CandidateKey head = place < window_ ? scratch_.keys[taken.beam() * window_ + place]
                                              : candidatesOf(taken.beam())[place].key;
    if (width_ <= Few::count()) return head.bits;
    scratch_.heads[taken.beam()] = head;
    return bestOwnHead<Few>();
  }

  /// The place in the pool of the best or the worst hypothesis.
  template <class Few>
  TD_SHARED int32_t extreme(bool best) const {
    uint64_t own = 0;
    uint64_t place = 0;
    TD_FOR (int32_t i = Few::index(); i < progress_.finished; i += Few::count()) {
      const uint64_t standing = search_.state().pool[i].standing ^ (best ? 0 : ~uint64_t{0});
      place = standing > own ? i : place;
      own = larger(own, standing);
    }
    return static_cast<int32_t>(Few::largest(own == Few::largest(own) ? place : 0));
  }

  /// Lets the candidates that end compete for the pool.
  template <class Few>
  TD_SHARED void finish(int32_t count) {
    Finished* pool = search_.state().pool;
    const int32_t length = progress_.generated + 1;
    TD_FOR (int32_t i = 0; i < count; ++i) {
      const CandidateKey key = scratch_.ending[i];
      const Beam& parent = scratch_.beams[key.beam()];
      const Candidate candidate = candidatesOf(key.beam())[key.place()];
      const float sum = parent.sum + candidate.logprob;
      const float score = progress_.settings.score(sum, length);
      const bool full = progress_.finished == width_;
      if (full && score <= progress_.worst_score) continue;
      const int32_t place = full ? extreme<Few>(false) : progress_.finished++;
      const Status why = !key.ends()               ? Status::kLength
                         : candidate.stop_word < 0 ? Status::kEndId
                                                   : Status::kStopWord;
      Few::sync();
      if (Few::index() == 0) {
        pool[place] = {standingOf(score, progress_.arrivals),
                       parent.column,
                       length,
                       candidate.token,
                       candidate.logprob,
                       sum,
                       {why, candidate.stop_word}};
      }
      Few::sync();
      ++progress_.arrivals;
      if (progress_.finished == width_) progress_.worst_score = pool[extreme<Few>(false)].score();
    }
  }

  /// Makes the first `live` of `going` the beams, and returns their best sum.
  template <class Few>
  TD_SHARED float reorder(int32_t live) {
    const bool marked = plan_.edits.penalties.any();
    if (marked) settleMarks<Few>(live);
    uint64_t best = 0;
    TD_FOR (int32_t i = Few::index(); i < width_; i += Few::count()) {
      Beam beam = scratch_.beams[i];
      beam.token = 0;
      beam.parent = i;
      beam.sum = beam.logprob = beam.raw_logprob = -kInfinity;
      if (i < live) {
        const CandidateKey key = scratch_.going[i];
        const Beam& parent = scratch_.beams[key.beam()];
        const Candidate candidate = candidatesOf(key.beam())[key.place()];
        beam = {beam.column,       beam.own_marks,       parent.own_marks,
                candidate.token,   key.beam(),           parent.sum + candidate.logprob,
                candidate.logprob, candidate.raw_logprob};
        search_.grow(beam.column, parent.column, progress_.generated, beam.token, beam.logprob,
                     plan_.bans.ngram_size > 0);
      }
      if (marked) beam.own_marks = scratch_.beams[marksDonorOf(i, live)].own_marks;
      search_.state().beams[i] = beam;
      best = larger<uint64_t>(best, keyOf(beam.sum));
    }
    return valueOfKey(static_cast<uint32_t>(Few::largest(best)));
  }

  /// Finds the heirs, and brings the marks that they inherit up to date.
  template <class Few>
  TD_SHARED void settleMarks(int32_t live) {
    TD_FOR (int32_t i = Few::index(); i < width_; i += Few::count()) {
      int32_t heir = -1;
      TD_FOR (int32_t child = live - 1; child >= 0; --child)
        heir = scratch_.going[child].beam() == i ? child : heir;
      scratch_.heirs[i] = heir;
      const Beam& beam = scratch_.beams[i];
      if (heir >= 0 && progress_.generated > 0)
        marksOf(beam.own_marks).note<true>(beam.token, true);
    }
    Few::sync();
  }

  /// An heir takes its parent's marks. The others take, in order, those of beams without one.
  TD_SHARED int32_t marksDonorOf(int32_t child, int32_t live) const {
    const auto inherits = [&](int32_t i) {
      return i < live && scratch_.heirs[scratch_.going[i].beam()] == i;
    };
    if (inherits(child)) return scratch_.going[child].beam();
    int32_t earlier = 0;
    TD_FOR (int32_t i = 0; i < child; ++i) earlier += inherits(i) ? 0 : 1;
    int32_t donor = 0;
    while (scratch_.heirs[donor] >= 0 || earlier-- > 0) ++donor;
    return donor;
  }

  /// Whether early stopping ends the search.
  TD_SHARED bool settled(float best_sum) const {
    const BeamSettings& settings = progress_.settings;
    if (progress_.finished < width_) return false;
    if (settings.early_stopping == EarlyStopping::kTrue) return true;
    const bool longest =
        settings.early_stopping == EarlyStopping::kNever && settings.length_penalty > 0;
    return settings.score(best_sum, longest ? criteria().max_new_tokens : progress_.generated) <=
           progress_.worst_score;
  }

  BeamSearch search_;
  const RowPlan& plan_;
  AdvanceScratch& scratch_;
  SearchProgress progress_;
  int32_t width_;
  int32_t window_;
};

/// What a front should report for a range of beams, of which this worker takes every `step`-th.
struct BeamReports {
  int32_t first = 0;
  int32_t end = 0;
  int32_t step = 1;
  Ending ending = {};
  bool advanced = false;  ///< If not, the beams have no new token.
};

/// Closes the row of a beam.
template <class Workers>
TD_SHARED_RARE BeamReports advanceBeams(SlotStore store, const RowPlan& plan, const Draw& draw,
                                        Floats logits, void* scratch) {
  assumeCommon(&plan);
  assumeCommon(&draw);
  assumeCommon(scratch);
  if (plan.progress.ending.status != Status::kRunning) {
    return {plan.beam, Workers::index() == 0 ? plan.beam + 1 : 0, 1, plan.progress.ending};
  }
  const BeamSearch search(store, plan.owner);
  const int32_t width = search.state().progress.settings.width;
  BeamAdvance advance(search, plan, scratch);
  if (!advance.run<Workers>(draw, logits)) return {};
  using Few = typename Workers::Few;
  return {Few::index(), width, Few::count(), advance.ending(),
          advance.ending().status != Status::kInvalidLogits};
}

}  // namespace tokendraw::kernels
