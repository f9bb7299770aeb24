// Checks the arguments of speculation, and turns them into the kernels' jobs and tasks.
#pragma once

#include "kernels/slots/step_job.h"
#include "layers/backend.h"
#include "layers/shard_layer.h"
#include "tokendraw/speculation.h"

namespace tokendraw {

class SpeculationLayer {
 public:
  /// `slots` is a step with the decoder's state and no rows. `shards` is null unless the vocabulary
  /// is split.
  SpeculationLayer(const Backend& backend, const kernels::StepJob& slots, int32_t max_drafts,
                   const ShardLayer* shards)
      : backend_(backend), slots_(slots), max_drafts_(max_drafts), shards_(shards) {}

  void draft(const DraftInputs& inputs, Stream stream) const;
  void lookUp(const LookupInputs& inputs, Stream stream) const;
  void verify(const VerifyInputs& inputs, const VerifyOutputs& outputs, Stream stream) const;

 private:
  const Backend& backend_;
  kernels::StepJob slots_;
  int32_t max_drafts_;
  const ShardLayer* shards_;
};

}  // namespace tokendraw
