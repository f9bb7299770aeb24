#include "gpt2/json_fields.h"

#include <format>

namespace gpt2 {
namespace {

std::string describe(const Json& value) {
  return value.is_structured() ? std::string("an ") + value.type_name() : value.dump();
}

}  // namespace

const Json& optionalField(const Json& object, std::string_view key) {
  static const Json null;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

const Json& requiredField(const Json& object, std::string_view key) {
  const Json& value = optionalField(object, key);
  if (value.is_null()) throw std::runtime_error(std::format("{} is missing", key));
  return value;
}

int64_t integerIn(const Json& value, const std::string& name, int64_t low, int64_t high) {
  if (!value.is_number_integer() || value.get<int64_t>() < low || value.get<int64_t>() > high) {
    throw std::runtime_error(std::format("{} must be an integer from {} to {}, not {}", name, low,
                                         high, describe(value)));
  }
  return value.get<int64_t>();
}

void requireSetting(const Json& object, const std::string& key, const Json& supported) {
  const Json& value = optionalField(object, key);
  if (!value.is_null() && value != supported) {
    throw std::runtime_error(key + " is " + describe(value) + ", but only GPT-2's " +
                             supported.dump() + " is supported");
  }
}

}  // namespace gpt2
