// Changes to one slot between steps.
#pragma once

#include "kernels/slots/slot.h"
#include "tokendraw/device.h"

namespace tokendraw::kernels {

/// Drops the last `count` tokens, and derives the slot's state afresh from what is left.
struct RewindTask {
  SlotStore store;
  int32_t slot = 0;
  int32_t count = 0;
  /// For a request that was just uploaded, whose earlier tokens have no log-probabilities.
  bool uploaded = false;

  template <class Workers>
  TD_SHARED void run(int32_t /*index*/) const {
    const SlotView view = store[slot];
    const SlotRecord& record = view.record();
    Workers::sync();
    History history = view.history();
    const int32_t generated = history.generated() - count;
    if (generated < 0) {
      if (Workers::index() == 0) view.stored().ending = {Status::kBadInput};
      return;
    }
    history.length -= count;
    if (record.mark_capacity > 0) {
      view.marks().rebuild<Workers>(store.vocab_size, record.penalties.any() ? history : History(),
                                    view.ids(record.biased_ids), view.ids(record.bias_bits).data);
    }
    if (uploaded) {
      for (int32_t i = Workers::index(); i < generated; i += Workers::count()) view.sums()[i] = 0;
    }
    Ending ending;
    if (generated > 0) {
      History before = history;
      --before.length;
      ending = view.progress().stop_criteria.after<Workers>(before, history[before.length]);
    }
    Workers::sync();
    if (Workers::index() != 0) return;
    view.stored().history.size = history.length;
    view.stored().cum_logprob = generated > 0 ? view.sums()[generated - 1] : 0;
    view.stored().ending = ending;
  }
};

/// Commits given tokens while the request runs.
struct AppendTask {
  SlotStore store;
  int32_t slot = 0;
  Ids tokens;

  template <class Workers>
  TD_SHARED void run(int32_t /*index*/) const {
    const SlotView view = store[slot];
    Progress progress = view.progress();
    for (int32_t i = 0; i < tokens.size && progress.ending.status == Status::kRunning; ++i) {
      Workers::sync();
      progress = view.commit<Workers>(progress, tokens.data[i], 0);
    }
  }
};

void launch(const RewindTask& task, int32_t count, Stream stream);
void launch(const AppendTask& task, int32_t count, Stream stream);

}  // namespace tokendraw::kernels
