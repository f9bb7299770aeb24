#pragma once

#include <optional>
#include <vector>

#include "layers/backend.h"
#include "layers/layer.h"
#include "layers/shard_layer.h"
#include "layers/speculation_layer.h"
#include "layers/staging.h"

namespace tokendraw {

/// The slot front of a `DecodeLayer`, which documents these calls.
class SlotDecoder {
 public:
  SlotDecoder(DecoderConfig config, Layers layers);
  SlotDecoder(const SlotDecoder&) = delete;
  SlotDecoder& operator=(const SlotDecoder&) = delete;
  ~SlotDecoder() { backend_.drain(); }

  Slot add(const Request& request, Stream stream);
  void release(Slot slot, Stream stream);
  Slot fork(Slot slot, std::optional<uint64_t> seed, Stream stream);
  void rollBack(Slot slot, int32_t count, Stream stream);
  void append(Slot slot, std::span<const int32_t> tokens, Stream stream);
  void step(const StepInputs& inputs, const Outputs& outputs, Stream stream);
  SpeculationLayer speculation() const;

  SlotState state(Slot slot, Stream stream) const;
  std::vector<Hypothesis> hypotheses(Slot slot, Stream stream) const;
  uint64_t seed(Slot slot) const;
  int32_t freeSlots() const;

 private:
  struct Tenant {
    int32_t request = -1;  ///< The slot that names its request, or -1 if it is free.
    int32_t width = 1;
    uint64_t seed = 0;
  };

  SlotDecoder(Roster roster, DecoderConfig& config, Layers layers);

  kernels::StepJob emptyStep() const;
  /// The result is valid until the next call.
  std::span<const int32_t> lowestFree(int32_t count);
  const Tenant& requireTaken(Slot slot) const;
  void requireSequence(const char* call, Slot slot) const;
  uint64_t seedOrFresh(std::optional<uint64_t> seed);
  void requireEager(const char* call, Stream stream) const;
  /// `count` values of type `T`, from `offset` bytes into a slot.
  template <class T>
  Tensor part(Slot slot, size_t offset, int64_t count = 1) const;

  DecoderConfig config_;
  Layers layers_;
  AllocatorChoice allocator_;
  AllocatorChoice host_allocator_;
  Backend backend_;
  kernels::SlotStore store_;
  Buffer slots_;
  Staging staging_;
  Buffer bias_;
  SlotImage image_;
  std::optional<ShardLayer> shards_;
  std::vector<Tenant> tenants_;
  std::vector<int32_t> free_;
};

}  // namespace tokendraw
