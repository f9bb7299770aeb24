#pragma once

#include <optional>
#include <vector>

#include "layers/backend.h"
#include "layers/layer.h"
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
  uint64_t seed(Slot slot) const;
  int32_t freeSlots() const;

 private:
  kernels::StepJob emptyStep() const;
  Slot lowestFree() const;
  void requireTaken(Slot slot) const;
  void requireEager(const char* call, Stream stream) const;
  /// `count` values of type `T`, from `offset` bytes into a slot.
  template <class T>
  Tensor part(Slot slot, size_t offset, int64_t count = 1) const;
  kernels::SlotRecord readRecord(Slot slot, Stream stream) const;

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
  /// Empty for a free slot.
  std::vector<std::optional<uint64_t>> seeds_;
};

}  // namespace tokendraw
