// Half of all mutations replace or remove one JSON value, as changed bytes seldom still parse.
#include <nlohmann/json.hpp>
#include <random>

namespace {

using Json = nlohmann::json;

void mutate(Json& root, std::minstd_rand& random) {
  static const Json awkward = Json::parse(R"([null, true, false, 0, 1, -1, 2, 97, 261, 262, 0.5,
      1e-45, 3e38, 1e300, 1048576, 2147483647, 2147483648, -2147483648, 4294967297,
      9223372036854775807, 18446744073709551615, "", "a", "a b", "\u0000", "é", [], {}, [[]], [0],
      [[0]], ["a", "b"], [4294967296, 4294967296], [1, 1, 1, 1, 1, 1, 1], {"1": 1}])");
  const auto any_of = [&](auto& values) {
    return std::next(values.begin(), random() % values.size());
  };
  Json* value = &root;
  while (value->is_structured() && !value->empty() && (value == &root || random() % 4 != 0)) {
    const auto child = any_of(*value);
    if (random() % 8 == 0) {
      value->erase(child);
      return;
    }
    value = &*child;
  }
  if (value->is_array() && random() % 2 == 0) {
    value->push_back(*any_of(awkward));
  } else {
    *value = *any_of(awkward);
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  std::minstd_rand random(seed);
  Json root = random() % 2 == 0 ? Json::parse(data, data + size, nullptr, false) : Json();
  if (!root.is_object()) return LLVMFuzzerMutate(data, size, max_size);
  mutate(root, random);
  return root.dump().copy(reinterpret_cast<char*>(data), max_size);
}
// NOLINTEND(readability-identifier-naming)
