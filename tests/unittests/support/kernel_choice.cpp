// Most tests have small vocabularies. With TOKENDRAW_NO_SHORT_ROWS set, they reach the GPU kernel
// that is meant for large ones.
#include <gtest/gtest.h>

#include <cstdlib>

#include "kernels/instances/short_rows.h"

namespace tokendraw::test {
namespace {

class KernelChoice : public testing::Environment {
  void SetUp() override {
    if (std::getenv("TOKENDRAW_NO_SHORT_ROWS") != nullptr) kernels::cuda::longest_short_row = 0;
  }
};

[[maybe_unused]] const auto* const kRegistered =
    testing::AddGlobalTestEnvironment(new KernelChoice);

}  // namespace
}  // namespace tokendraw::test
