// Most tests have small vocabularies. With TOKENDRAW_TILE_KERNEL_ONLY set, they reach the GPU
// kernel that is meant for large ones.
#include <gtest/gtest.h>

#include <cstdlib>

#include "kernels/instances/kernel_choice.h"

namespace tokendraw::test {
namespace {

class KernelChoice : public testing::Environment {
  void SetUp() override {
    kernels::cuda::tile_kernel_only = std::getenv("TOKENDRAW_TILE_KERNEL_ONLY") != nullptr;
  }
};

[[maybe_unused]] const auto* const kRegistered =
    testing::AddGlobalTestEnvironment(new KernelChoice);

}  // namespace
}  // namespace tokendraw::test
