#include "tokendraw/tensor_map.h"

#include "utils/check.h"

namespace tokendraw {

TensorMap::TensorMap(std::initializer_list<std::pair<std::string_view, Tensor>> entries) {
  for (const auto& [key, tensor] : entries) insert(key, tensor);
}

void TensorMap::insert(std::string_view key, const Tensor& tensor) {
  if (tensor) {
    entries_.insert_or_assign(std::string(key), tensor);
  } else if (const auto entry = entries_.find(key); entry != entries_.end()) {
    entries_.erase(entry);
  }
}

const Tensor& TensorMap::at(std::string_view key) const {
  const Tensor& tensor = find(key);
  require(static_cast<bool>(tensor), key, " is missing");
  return tensor;
}

}  // namespace tokendraw
