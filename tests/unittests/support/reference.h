// The rules of docs/semantics.md, written naively in float64 and apart from the library's code.
#pragma once

#include <array>
#include <optional>

#include "rig.h"

namespace tokendraw::test::reference {

std::array<uint32_t, 4> philox(std::array<uint32_t, 4> counter, uint64_t seed);
double clock(uint64_t seed, uint64_t position, int32_t token);

/// The ids that are not masked, best first.
Ids order(const Row& values);
std::vector<double> logSoftmax(const Row& values, double temperature = 1);

/// Biases, penalties and bans, after the request's prompt and output. An empty `shared_bias` or
/// `mask` is none.
Row process(const Row& logits, const Request& request, const Row& shared_bias = {},
            const std::vector<uint32_t>& mask = {});

/// Each token's chance of being drawn from processed values.
std::vector<double> distribution(const Row& values, const Request& request);

/// The status and stop word that the last token of the request's output leaves.
std::pair<Status, int32_t> ending(const Request& request, int32_t max_length);

/// Whether `token` wins the race of a kept set that the tolerances allow.
testing::AssertionResult allowsToken(int32_t token, const Row& values, const Request& request);

/// The same for a whole result, but for its running sum and how the request ended.
testing::AssertionResult allows(const Result& result, const Row& logits, const Row& values,
                                const Request& request);

/// A chi-square test at about five deviations. Tokens of chance 0 must never come out.
testing::AssertionResult fits(const std::vector<int64_t>& counts,
                              const std::vector<double>& chances);

}  // namespace tokendraw::test::reference
