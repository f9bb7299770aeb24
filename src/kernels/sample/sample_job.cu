#include "kernels/sample/sample_job.h"

#include "kernels/draw/cuda/kernel.cuh"

namespace tokendraw::kernels {

void launch(const SampleJob& job, Stream stream) { cuda::drawOnCuda(job, stream); }

}  // namespace tokendraw::kernels
