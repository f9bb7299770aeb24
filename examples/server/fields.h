#pragma once

#include <cmath>
#include <concepts>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "server/refusal.h"

namespace server {

/// Converts strictly, where nlohmann-json would take 1.5 or true for 1, and wrap what is too large.
template <class T>
T convert(const nlohmann::json& value, const std::string& field) {
  const auto expect = [&](bool holds, const std::string& kind) {
    if (holds) return;
    const std::string found = value.is_number() ? value.dump() : value.type_name();
    throw badField(field, "needs " + kind + ", got " + found);
  };
  if constexpr (std::same_as<T, bool>) {
    expect(value.is_boolean(), "true or false");
  } else if constexpr (std::same_as<T, std::string>) {
    expect(value.is_string(), "a string");
  } else if constexpr (std::same_as<T, float>) {
    expect(value.is_number() && std::abs(value.get<double>()) <= std::numeric_limits<T>::max(),
           "a number that fits fp32");
  } else if constexpr (std::same_as<T, uint64_t>) {
    expect(value.is_number_integer(), "a 64-bit integer");  // A negative one gives its bits.
  } else if constexpr (std::same_as<T, int32_t>) {
    expect(value.is_number_integer() && std::abs(value.get<double>()) <= INT32_MAX,
           "a 32-bit integer");
  } else {
    expect(value.is_array(), "an array");
    for (const auto& element : value) convert<typename T::value_type>(element, field);
  }
  return value.get<T>();
}

/// A JSON object whose fields are taken one by one, so that none is ignored. Null counts as absent.
class Fields {
 public:
  Fields(nlohmann::json object, std::string prefix)
      : object_(std::move(object)), prefix_(std::move(prefix)) {}

  nlohmann::json take(const std::string& key) { return std::exchange(object_[key], nullptr); }

  template <class T>
  std::optional<T> take(const std::string& key) {
    const nlohmann::json value = take(key);
    return value.is_null() ? std::optional<T>() : convert<T>(value, prefix_ + key);
  }

  /// Leaves `to` as it is if the field is absent.
  template <class T>
  void read(const std::string& key, T& to) {
    to = take<T>(key).value_or(to);
  }

  void refuseTheRest() const {
    for (const auto& field : object_.items()) {
      if (!field.value().is_null()) throw badField(prefix_ + field.key(), "is not supported");
    }
  }

 private:
  nlohmann::json object_;
  std::string prefix_;
};

}  // namespace server
