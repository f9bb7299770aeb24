#include "kernels/draw/cuda/kernel.cuh"
#include "kernels/instances/jobs.h"

namespace tokendraw::kernels::cuda {

template void drawOnCuda<float>(const SampleJob&, Stream);
template void drawOnCuda<float>(const EditingJob&, Stream);

}  // namespace tokendraw::kernels::cuda
