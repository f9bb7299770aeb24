#include "kernels/draw/cuda/kernel.cuh"
#include "kernels/instances/jobs.h"

namespace tokendraw::kernels::cuda {

template void drawOnCuda<Bf16>(const SampleJob&, Stream);
template void drawOnCuda<Bf16>(const EditingJob&, Stream);

}  // namespace tokendraw::kernels::cuda
