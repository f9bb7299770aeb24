#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "tokendraw/tensor.h"

namespace tokendraw {

/// Tensors by name, in no promised order. A tensor with a null pointer counts as absent.
class TensorMap {
 public:
  /// Lengths tell most keys apart, and are quicker to compare than text.
  struct KeyOrder {
    using is_transparent = void;  // NOLINT(readability-identifier-naming): std::map asks for it.
    constexpr bool operator()(std::string_view a, std::string_view b) const {
      return a.size() != b.size() ? a.size() < b.size() : a < b;
    }
  };

  TensorMap() = default;
  TensorMap(std::initializer_list<std::pair<std::string_view, Tensor>> entries);

  /// Adds or replaces an entry; an absent tensor removes it.
  void insert(std::string_view key, const Tensor& tensor);

  bool contains(std::string_view key) const { return entries_.contains(key); }

  /// The tensor under `key`, or an absent one.
  const Tensor& find(std::string_view key) const {
    const auto entry = entries_.find(key);
    return entry == entries_.end() ? kAbsent : entry->second;
  }

  /// The tensor under `key`. Throws, naming the key, if there is none.
  const Tensor& at(std::string_view key) const;

  size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  static constexpr Tensor kAbsent{};

  std::map<std::string, Tensor, KeyOrder> entries_;
};

}  // namespace tokendraw
