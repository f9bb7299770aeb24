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

#define TD_SEARCH(Task)                                         \
  void launch(const Task& task, int32_t count, Stream stream) { \
    cuda::launchTask(task, count, stream);                      \
  }

TD_SEARCH(ClearTablesTask)
TD_SEARCH(ClassifyRowTask)
TD_SEARCH(NumberClassesTask)
TD_SEARCH(HashPrefixesTask)
TD_SEARCH(ProposeOwnersTask)
TD_SEARCH(CheckOwnersTask)
TD_SEARCH(RepairOwnersTask)

}  // namespace tokendraw::kernels
