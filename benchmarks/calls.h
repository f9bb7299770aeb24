#pragma once

#include <memory>
#include <string>

#include "tokendraw/tokendraw.h"
#include "workloads.h"

namespace bench {

struct CallSetup {
  tokendraw::Device device;
  tokendraw::Stream stream;
  int32_t batch;
  int32_t vocab_size;
  /// How many independent sets of requests, each with its own seeds and state.
  int32_t sets;
};

/// A workload made ready for one interface.
class Calls {
 public:
  virtual ~Calls() = default;

  /// One call for the requests of `set`. Each set stays valid for `kMaxCalls` of them.
  virtual void run(int32_t set, const tokendraw::Tensor& logits) = 0;

  /// Throws unless the last call drew a token for every row.
  virtual void requireDrawn() const = 0;

  static constexpr int32_t kMaxCalls = 1024;
};

inline constexpr int32_t kDrafts = 4;

/// How many rows of logits a call of an interface takes for each request: the target's first.
inline int32_t rowsPerRequest(const std::string& interface, const Workload& workload) {
  return interface == "match"    ? kDrafts + 1
         : interface == "reject" ? 2 * kDrafts + 1
                                 : workload.beam_width;
}

std::unique_ptr<Calls> makeCalls(const std::string& interface, const Workload& workload,
                                 const CallSetup& setup);

}  // namespace bench
