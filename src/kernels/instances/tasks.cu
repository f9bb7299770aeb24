#include "kernels/batch/beam_tasks.h"
#include "kernels/shards/combine.h"
#include "kernels/shards/splice.h"
#include "kernels/slots/slot_tasks.h"
#include "kernels/speculation/tasks.h"
#include "kernels/task.cuh"

namespace tokendraw::kernels {

TD_TASK(AcceptTask)
TD_TASK(AcceptTokensTask)
TD_TASK(AppendTask)
TD_TASK(CombineTask<SpeculationJob>)
TD_TASK(CombineTask<StepJob>)
TD_TASK(GatherTask)
TD_TASK(IndirectionTask)
TD_TASK(LookupTask)
TD_TASK(RebuildSearchTask)
TD_TASK(RebuildTask)
TD_TASK(RewindTask)
TD_TASK(SpellTask)
TD_TASK(SpliceTask)
TD_TASK(StartSearchTask)

}  // namespace tokendraw::kernels
