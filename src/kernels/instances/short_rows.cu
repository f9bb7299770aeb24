// Stateless draws from many short rows, of which blocks would take only two per multiprocessor.
#include "kernels/draw/cuda/warp_row.cuh"
#include "kernels/draw/decide.h"
#include "kernels/instances/jobs.h"
#include "kernels/task.cuh"

namespace tokendraw::kernels::cuda {
namespace {

template <class Logit, bool kAligned>
struct ShortRowsTask {
  SampleJob job;

  template <class Workers>
  TD_SHARED void run(int32_t block) const {
    const LogitRows& logits = job.logits;
    const int row = block * kWarps + warpIndex();
    if (row >= logits.rows) return;
    RowPlan plan;
    job.prepare(row, plan);
    job.open(row, job.seed[row], job.position[row], plan);
    Draw draw{plan.status};
    if (plan.status == Status::kRunning) {
      const WarpRow<Reader<Logit, kAligned, Editing::kNone>> loops(
          RowShape::of<Logit>(logits, row), plan.clocks, plan.sampling.temperature);
      const Rank peak = loops.peak();
      draw.status = statusOfRow(valueOf(peak));
      if (draw.status == Status::kRunning)
        draw.token = tokenOf(choose(loops, plan.sampling, Needs(plan, false), peak).winner);
    }
    if (laneIndex() == 0) job.close<OneWorker>(row, plan, draw);
  }
};

template <class Logit>
void drawAs(const SampleJob& job, Stream stream) {
  const int32_t blocks = divideUp(job.logits.rows, kWarps);
  if (fitsAlignedLoads(job.logits))
    return launchTask(ShortRowsTask<Logit, true>{job}, blocks, stream);
  launchTask(ShortRowsTask<Logit, false>{job}, blocks, stream);
}

}  // namespace

bool drawIfShort(const SampleJob& job, Stream stream) {
  // A warp takes longer over a row than a block, so it gains only on several waves of blocks.
  const int32_t tiles = tileCount(job.logits.vocab_size);
  if (tiles > 16 || job.logits.rows < 256 + 128 * tiles) return false;
  if (job.outputs.beyond_status || job.given.each != nullptr) return false;
  withLogitType(job.logits, [&](auto logit) { drawAs<decltype(logit)>(job, stream); });
  return true;
}

}  // namespace tokendraw::kernels::cuda
