#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "tokendraw/tensor.h"

namespace tokendraw {

/// Tensors by name. A tensor with a null pointer counts as absent.
class TensorMap {
 public:
  TensorMap() = default;
  TensorMap(std::initializer_list<std::pair<std::string, Tensor>> entries);

  /// Adds or replaces an entry; an absent tensor removes it.
  void insert(const std::string& key, const Tensor& tensor);

  bool contains(std::string_view key) const { return entries_.contains(key); }

  /// The tensor under `key`, or an absent one.
  Tensor find(std::string_view key) const;

  /// The tensor under `key`. Throws, naming the key, if there is none.
  const Tensor& at(std::string_view key) const;

  size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  std::map<std::string, Tensor, std::less<>> entries_;
};

}  // namespace tokendraw
