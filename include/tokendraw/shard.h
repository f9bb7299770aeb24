// Decoding with the vocabulary split over ranks. docs/sharding.md describes it.
#pragma once

#include <cstdint>
#include <span>

#include "tokendraw/tensor.h"

namespace tokendraw {

inline constexpr int32_t kMaxRanks = 64;
inline constexpr int32_t kMaxShardTopK = 128;

/// How ranks talk. tokendraw/mpi.h and tokendraw/nccl.h have implementations.
///
/// Tensors are uint8, in the back end's memory, and do not overlap. Each call is ordered on
/// `stream` if they lie on the device, and else finishes before it returns. A failure throws.
class Collective {
 public:
  virtual ~Collective() = default;

  virtual int32_t rank() const = 0;
  virtual int32_t ranks() const = 0;

  /// Fills `received` with every rank's `sent`, in rank order. All send the same number of bytes.
  virtual void allGather(const Tensor& sent, const Tensor& received, Stream stream) = 0;

  /// `sent` is a block for each rank, all of one size. `received` gets the blocks for this rank end
  /// to end, in rank order. Rank r's has `sizes[r]` bytes, which is never 0.
  virtual void allToAll(const Tensor& sent, const Tensor& received, std::span<const int64_t> sizes,
                        Stream stream) = 0;
};

/// One rank's part of a split vocabulary. All ranks make the same calls with the same arguments,
/// but for their columns of the logits.
struct Shard {
  /// Null for a vocabulary that is not split. It must outlive the decoder.
  Collective* collective = nullptr;
  /// This rank's logits are those of the tokens [first_token, first_token + size).
  int32_t first_token = 0;
  int32_t size = 0;
  /// The most rows of logits in a call. 0 stands for `max_slots`.
  int32_t max_rows = 0;
  /// From 1 to `kMaxShardTopK`, ranks exchange candidates alone, and refuse a request with a larger
  /// top-k or with top-p alone. With 0 they serve any request, by dealing whole rows out among
  /// them.
  int32_t max_top_k = 0;
  /// Whether to serve min-p without top-k, which costs the exchange of candidates a collective.
  bool min_p = true;
};

}  // namespace tokendraw
