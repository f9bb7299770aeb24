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

void launch(const ClearTablesTask& task, int32_t count, Stream stream) {
  cuda::launchTask(task, count, stream);
}
void launch(const ClassifyRowTask& task, int32_t count, Stream stream) {
  cuda::launchTask(task, count, stream);
}
void launch(const NumberClassesTask& task, int32_t count, Stream stream) {
  cuda::launchTask(task, count, stream);
}
void launch(const HashPrefixesTask& task, int32_t count, Stream stream) {
  cuda::launchTask(task, count, stream);
}
void launch(const ProposeOwnersTask& task, int32_t count, Stream stream) {
  cuda::launchTask(task, count, stream);
}
void launch(const CheckOwnersTask& task, int32_t count, Stream stream) {
  cuda::launchTask(task, count, stream);
}
void launch(const RepairOwnersTask& task, int32_t count, Stream stream) {
  cuda::launchTask(task, count, stream);
}

}  // namespace tokendraw::kernels
