#include <cmath>

#include "kernels/draw/clocks.h"
#include "kernels/draw/weights.h"
#include "kernels/numbers.h"
#include "support/cases.h"
#include "support/reference.h"

#if TOKENDRAW_CUDA
#include <vector_types.h>
#define QUALIFIERS static inline
#include <curand_philox4x32_x.h>
#endif

namespace tokendraw::test {
namespace {

using kernels::Clocks;
using testing::ElementsAre;

TEST(Philox, GivesThePublishedAnswers) {
  EXPECT_THAT(kernels::philox({{0, 0, 0, 0}}, 0).words,
              ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
  EXPECT_THAT(
      kernels::philox({{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}}, 0x299f31d0a4093822).words,
      ElementsAre(0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1));
}

#if TOKENDRAW_CUDA
TEST(Philox, EqualsCuRand) {
  Cases cases(1);
  const auto word = [&] { return static_cast<uint32_t>(cases.bits()); };
  for (int i = 0; i < 1000; ++i) {
    const uint4 counter{word(), word(), word(), word()};
    const uint2 key{word(), word()};
    const uint4 expected = curand_Philox4x32_10(counter, key);
    ASSERT_THAT(kernels::philox({{counter.x, counter.y, counter.z, counter.w}},
                                uint64_t{key.y} << 32 | key.x)
                    .words,
                ElementsAre(expected.x, expected.y, expected.z, expected.w));
  }
}
#endif

TEST(Logarithm, IsAccurateEverywhere) {
  EXPECT_EQ(kernels::naturalLog(1.0), 0);
  EXPECT_EQ(kernels::naturalLog(1.0F), 0);
  Cases cases(2);
  for (int i = 0; i < 100000; ++i) {
    const double offset = std::ldexp(static_cast<double>(cases.bits()), -cases.between(65, 115));
    const double x =
        cases.pick({1 - offset, 1 + offset, std::ldexp(1 + offset, cases.between(-900, 900))});
    ASSERT_NEAR(kernels::naturalLog(x), std::log(x), 1e-15 * std::abs(std::log(x))) << x;
    const float total = std::ldexp(cases.uniform(1, 2), cases.between(0, 20));
    ASSERT_NEAR(kernels::naturalLog(total), std::log(double{total}), 1e-7 + 1e-7 * std::log(total));
  }
}

TEST(Weights, AreAccurateAndNeverExceedTheBestTokens) {
  EXPECT_EQ(kernels::exp2Shifted<24>(0), 0x1p24F);
  Cases cases(3);
  for (int i = 0; i < 200000; ++i) {
    const float x = -std::ldexp(cases.uniform(0.5F, 1), cases.between(-30, 6));
    ASSERT_NEAR(kernels::exp2Shifted<0>(x) / std::exp2(double{x}), 1, 3e-7) << x;
    ASSERT_LE(kernels::exp2Shifted<0>(x), 1) << x;
  }
}

TEST(Clocks, FollowTheirDefinition) {
  Cases cases(4);
  for (int i = 0; i < 200000; ++i) {
    const Clocks clocks{cases.bits(), cases.bits() >> cases.between(1, 63)};
    const int32_t token = cases.between(0, kMaxVocabSize - 1);
    const double expected = reference::clock(clocks.seed, clocks.position, token);
    ASSERT_NEAR(clocks.exact(token) / expected, 1, 1e-14);
    const float rough = clocks.roughTile(kernels::tileOf(token)).of(token, clocks.tokenWord(token));
    ASSERT_NEAR(std::log2(rough / expected), 0, kernels::kScoreMargin / 2.5);
  }
}

TEST(Clocks, AreFiniteAndPositiveForExtremeWords) {
  for (const uint32_t word : {0U, 1U, (1U << 26) - 1, 1U << 26, ~1U, ~0U}) {
    const double exact = kernels::exponential(word, 0x1p-32);
    EXPECT_GT(exact, 0);
    EXPECT_NEAR(kernels::roughExponential(word, 0.5F) / exact, 1, 2e-5) << word;
  }
  EXPECT_GT(kernels::exponential(0, 0x1p-52), 0);
  const double latest =
      kernels::exponential((uint64_t{1} << 52) - 1, 0x1p-52) / kernels::kTileSize +
      kernels::exponential(~0U, 0x1p-32);
  EXPECT_GT(-std::log2(latest), kernels::kLeastWinningScore + kernels::kScoreMargin);
}

TEST(Halves, WidenExactly) {
  for (uint32_t bits = 0; bits <= 0xffff; ++bits) {
    const auto half = static_cast<uint16_t>(bits);
    const float expected = std::bit_cast<_Float16>(half);
    const float widened = kernels::widen(Fp16{half});
    ASSERT_TRUE(widened == expected || (std::isnan(widened) && std::isnan(expected))) << bits;
  }
}

}  // namespace
}  // namespace tokendraw::test
