#pragma once

namespace tokendraw::kernels::cuda {

/// Tests set it, to reach the kernel for large vocabularies with small ones.
inline bool tile_kernel_only = false;

}  // namespace tokendraw::kernels::cuda
