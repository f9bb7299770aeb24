// Link tokendraw::nccl. docs/sharding.md describes it.
#pragma once

#include <nccl.h>

#include "tokendraw/shard.h"

namespace tokendraw {

/// Ranks talk through NCCL. Calls enqueue their work and can be captured in a graph. What NCCL
/// reports is thrown as `ErrorCode::kCollective`; the host then aborts the communicator.
class NcclCollective final : public Collective {
 public:
  /// `communicator` stays the host's, and must outlive this and the graphs that captured it.
  explicit NcclCollective(ncclComm_t communicator);

  int32_t rank() const override { return rank_; }
  int32_t ranks() const override { return ranks_; }
  void allGather(const Tensor& sent, const Tensor& received, Stream stream) override;
  void allToAll(const Tensor& sent, const Tensor& received, std::span<const int64_t> sizes,
                Stream stream) override;

  /// Throws if work that was enqueued earlier has failed. Each call begins with it, but a replayed
  /// graph makes no calls: poll this while waiting for one, since a failed collective may never
  /// end.
  void check() const;

 private:
  void finish(ncclResult_t result, const char* doing) const;

  ncclComm_t communicator_;
  int32_t rank_ = 0;
  int32_t ranks_ = 0;
};

}  // namespace tokendraw
