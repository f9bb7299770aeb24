#include "kernels/compaction/duplicates.h"
#include "kernels/compaction/shared_blocks.h"
#include "kernels/task.cuh"

namespace tokendraw::kernels {

template <>
struct Team<cuda::BlockWorkers> {
  TD_SHARED static bool leads() { return cuda::threadIndex() == 0; }
  TD_SHARED static uint64_t fromLeader(uint64_t value) {
    __shared__ uint64_t shared;
    if (leads()) shared = value;
    __syncthreads();
    value = shared;
    __syncthreads();
    return value;
  }
  TD_SHARED static uint64_t sum(uint64_t value) { return cuda::blockSum(value); }
  template <class T>
  TD_SHARED static T sumBefore(T value) {
    return cuda::blockPrefix(value).before;
  }
};

TD_TASK(ClearTablesTask)
TD_TASK(ClassifyRowTask)
TD_TASK(NumberClassesTask)
TD_TASK(HashPrefixesTask)
TD_TASK(ProposeOwnersTask)
TD_TASK(CheckOwnersTask)
TD_TASK(RepairOwnersTask)

}  // namespace tokendraw::kernels
