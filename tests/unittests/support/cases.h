// Seeded random rows and requests, with the awkward ones well represented.
#pragma once

#include <functional>
#include <random>

#include "rig.h"

namespace tokendraw::test {

class Cases {
 public:
  explicit Cases(uint64_t seed) : random_(seed) {}

  /// Both ends included.
  int32_t between(int32_t low, int32_t high);
  float uniform(float low, float high);
  bool oneIn(int32_t n) { return between(1, n) == 1; }
  uint64_t bits() { return random_(); }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, static_cast<int32_t>(choices.size()) - 1)];
  }

  Layout layout();
  /// Has at least one token that is not masked, and only values that `type` holds.
  Row row(int32_t vocab_size, DataType type);
  Rows rows(size_t count, int32_t vocab_size, DataType type);
  /// Its likely tokens are those that `id` favours, so that words and n-grams come to match.
  Row chattyRow(int32_t vocab_size, DataType type);
  std::vector<uint32_t> mask(int32_t vocab_size);

  int32_t id(int32_t vocab_size);
  Ids ids(int32_t count, int32_t vocab_size);
  /// A seed, a prompt and the sampling fields.
  Request sampling(int32_t vocab_size);
  /// Any field may be set.
  Request request(int32_t vocab_size, int32_t max_length);

 private:
  std::mt19937_64 random_;
};

/// One field of each request.
template <class Field>
auto columnOf(const std::vector<Request>& requests, Field field) {
  std::vector<std::remove_cvref_t<std::invoke_result_t<Field, const Request&>>> values;
  values.reserve(requests.size());
  for (const Request& request : requests) values.push_back(std::invoke(field, request));
  return values;
}

/// The arguments of a stateless call that draws for each row as its request would.
SampleParams paramsOf(Rig& rig, const std::vector<Request>& requests, int32_t vocab_size);

/// The same for one request's temperature and filters in every row.
inline SampleParams paramsOf(const Request& request) {
  return {.temperature = request.temperature,
          .top_k = request.top_k,
          .top_p = request.top_p,
          .min_p = request.min_p};
}

std::string describe(const Request& request);

}  // namespace tokendraw::test
