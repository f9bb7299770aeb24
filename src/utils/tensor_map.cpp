#include "tokendraw/tensor_map.h"

#include "utils/check.h"

namespace tokendraw {

TensorMap::TensorMap(std::initializer_list<std::pair<std::string, Tensor>> entries) {
  for (const auto& [key, tensor] : entries) insert(key, tensor);
}

void TensorMap::insert(const std::string& key, const Tensor& tensor) {
  if (tensor) {
    entries_.insert_or_assign(key, tensor);
  } else {
    entries_.erase(key);
  }
}

Tensor TensorMap::find(std::string_view key) const {
  const auto entry = entries_.find(key);
  return entry == entries_.end() ? Tensor() : entry->second;
}

const Tensor& TensorMap::at(std::string_view key) const {
  const auto entry = entries_.find(key);
  require(entry != entries_.end(), key, " is missing");
  return entry->second;
}

}  // namespace tokendraw
