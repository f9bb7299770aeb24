#include "kernels/compaction/duplicates.h"
#include "kernels/compaction/shared_blocks.h"
#include "kernels/task.cuh"

namespace tokendraw::kernels {

TD_TASK(ClearTablesTask)
TD_TASK(ClassifyRowTask)
TD_TASK(NumberClassesTask)
TD_TASK(HashPrefixesTask)
TD_TASK(ProposeOwnersTask)
TD_TASK(CheckOwnersTask)
TD_TASK(RepairOwnersTask)

}  // namespace tokendraw::kernels
