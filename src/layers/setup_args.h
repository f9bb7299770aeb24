#pragma once

#include <map>
#include <optional>
#include <string_view>

#include "layers/arguments.h"
#include "tokendraw/memory.h"
#include "tokendraw/tensor_map.h"

namespace tokendraw {

/// The map given to `setup`: each key holds one value, or one for each request.
class SetupArgs {
 public:
  SetupArgs(const TensorMap& map, int32_t batch_size, int32_t beam_width, int32_t vocab_size,
            Stream stream)
      : map_(map),
        batch_size_(batch_size),
        beam_width_(beam_width),
        vocab_size_(vocab_size),
        stream_(stream) {}

  int32_t beamWidth() const { return beam_width_; }
  int32_t vocabSize() const { return vocab_size_; }

  /// `T` is float, int64_t or uint64_t. Device tensors are copied to the host once.
  template <class T>
  std::optional<T> find(std::string_view key, int32_t row) {
    if (!map_.contains(key)) return {};
    const Argument argument(key, map_.at(key));
    const Tensor& tensor = argument.tensor();
    argument.must(tensor.elements() == 1 || tensor.elements() == batch_size_, "have 1 or ",
                  batch_size_, " elements");
    kernels::Column<T> column = argument.column<T>();
    if (tensor.place() == Place::kDevice) {
      auto [copy, fresh] = copies_.try_emplace(key);
      if (fresh) {
        const Shape bytes{static_cast<int64_t>(tensor.bytes())};
        copy->second =
            toVector<uint8_t>({Place::kDevice, DataType::kUint8, bytes, tensor.raw()}, stream_);
      }
      column.each = copy->second.data();
    }
    return column[tensor.elements() == 1 ? 0 : row];
  }

 private:
  const TensorMap& map_;
  int32_t batch_size_;
  int32_t beam_width_;
  int32_t vocab_size_;
  Stream stream_;
  std::map<std::string_view, std::vector<uint8_t>> copies_;
};

}  // namespace tokendraw
