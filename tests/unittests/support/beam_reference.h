// The beam search of docs/beams.md, written naively in float64, and a model to run it on.
#pragma once

#include "cases.h"

namespace tokendraw::test {

/// Logits and masks that are a function of the output so far.
struct ToyModel {
  uint64_t seed = 0;
  int32_t vocab_size = 0;
  DataType type = DataType::kFp32;
  bool masked = false;

  Row logits(const Ids& output) const;
  std::vector<uint32_t> mask(const Ids& output) const;

 private:
  Cases casesAfter(const Ids& output) const;
};

/// A request with beams, of which any field that they allow may be set.
Request beamRequest(Cases& cases, int32_t vocab_size, int32_t width, int32_t max_length);

namespace reference {

class BeamSearch {
 public:
  struct Beam {
    Ids tokens;
    std::vector<double> logprobs;
    double sum = 0;
    int32_t parent = 0;
    double score = 0;
    std::pair<Status, int32_t> ending = {Status::kRunning, -1};
  };

  BeamSearch(Request request, int32_t max_length, Row shared_bias = {})
      : request_(std::move(request)), max_length_(max_length), bias_(std::move(shared_bias)) {}

  void step(const ToyModel& model);

  /// The pool, with the live beams while the search runs; best first.
  std::vector<Beam> hypotheses();
  testing::AssertionResult matches(const std::vector<Hypothesis>& found);

  std::vector<Beam> live = {Beam()};
  std::pair<Status, int32_t> ending = {Status::kRunning, -1};
  /// Whether some decision was too close for fp32 to be held to it.
  bool fragile = false;

 private:
  double score(double sum, size_t length) const;
  void noteGap(double first, double second);
  void keepBest(std::vector<Beam>& beams);

  Request request_;
  int32_t max_length_;
  Row bias_;
  std::vector<Beam> pool_;
};

}  // namespace reference
}  // namespace tokendraw::test
