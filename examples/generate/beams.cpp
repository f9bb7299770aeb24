#include "generate/beams.h"

#include <algorithm>

namespace generate {

// A first child takes over its parent's sequence. Others get a copy, in that of a childless beam.
std::vector<gpt2::Run> followParents(gpt2::Model& model, std::span<const gpt2::Run> beams,
                                     std::span<const int32_t> parents,
                                     std::span<const int32_t> tokens) {
  std::vector<int32_t> spare;
  for (int32_t beam = 0; beam < std::ssize(beams); ++beam) {
    if (!std::ranges::contains(parents, beam)) spare.push_back(beams[beam].sequence);
  }
  std::vector<gpt2::Run> runs;
  for (size_t beam = 0; beam < beams.size(); ++beam) {
    gpt2::Run& run = runs.emplace_back(beams[parents[beam]].followedBy(tokens[beam]));
    if (!std::ranges::contains(parents.first(beam), parents[beam])) continue;
    model.copySequence(run.sequence, spare.back(), run.position);
    run.sequence = spare.back();
    spare.pop_back();
  }
  return runs;
}

std::vector<Completion> completionsOf(const Completion& search,
                                      std::span<const tokendraw::Hypothesis> hypotheses) {
  if (hypotheses.empty()) return {search};
  std::vector<Completion> completions;
  for (const tokendraw::Hypothesis& found : hypotheses) {
    const Standing standing{static_cast<int32_t>(completions.size()), found.score};
    Completion& completion = completions.emplace_back(search);
    completion.standing = standing;
    if (!search.failed()) completion.status = found.status;
    for (size_t i = 0; i < found.tokens.size(); ++i) {
      completion.draws.push_back({found.tokens[i], found.logprobs[i], found.logprobs[i]});
    }
  }
  return completions;
}

}  // namespace generate
