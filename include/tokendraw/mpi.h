// Link tokendraw::mpi. docs/sharding.md describes it.
#pragma once

#include <mpi.h>

#include <memory>

#include "tokendraw/memory.h"
#include "tokendraw/shard.h"

namespace tokendraw {

/// Ranks talk through MPI. Device tensors pass through pinned host memory, so MPI need not know
/// CUDA; such a call waits for its stream, and cannot be captured in a graph. What MPI reports is
/// thrown as `ErrorCode::kCollective`, whatever the communicator's error handler.
class MpiCollective final : public Collective {
 public:
  /// Works on a duplicate of `communicator`, so construction and destruction are collective calls.
  /// `host_allocator` is as in `DecoderConfig`, and serves device tensors alone.
  explicit MpiCollective(MPI_Comm communicator, Allocator* host_allocator = nullptr);
  ~MpiCollective() override;

  int32_t rank() const override;
  int32_t ranks() const override;
  void allGather(const Tensor& sent, const Tensor& received, Stream stream) override;
  void allToAll(const Tensor& sent, const Tensor& received, std::span<const int64_t> sizes,
                Stream stream) override;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tokendraw
