#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <string_view>

#include "gpt2/file.h"

namespace gpt2 {

using Json = nlohmann::json;

/// Returns `read` of the JSON object in `text`. Whatever goes wrong is blamed on `path`.
template <class Read>
auto readJson(const std::filesystem::path& path, std::string_view text, Read read) {
  try {
    const Json root = Json::parse(text);
    if (!root.is_object()) throw std::runtime_error("does not hold a JSON object");
    return read(root);
  } catch (const Json::parse_error& error) {
    throw FileError(path, std::string("is cut off or not valid JSON: ") + error.what());
  } catch (const std::exception& error) {
    throw FileError(path, error.what());
  }
}

/// Null for a key that is absent.
const Json& optionalField(const Json& object, std::string_view key);

const Json& requiredField(const Json& object, std::string_view key);

/// Refuses anything but an integer in [low, high], calling it `name`.
int64_t integerIn(const Json& value, const std::string& name, int64_t low, int64_t high);

/// Refuses a key that is set to anything but the one value that this program implements.
void requireSetting(const Json& object, const std::string& key, const Json& supported);

}  // namespace gpt2
