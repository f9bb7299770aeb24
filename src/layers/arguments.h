// Checks at the boundary, which turn tensors into the kernels' plain structs.
#pragma once

#include <initializer_list>
#include <string_view>

#include "kernels/slots/step_job.h"
#include "tokendraw/outputs.h"
#include "utils/check.h"

namespace tokendraw {

inline constexpr int64_t kMaxRows = 1 << 24;

/// A tensor that a caller handed in, with the name to refuse it by. An absent one passes every
/// check but `required`, and gives a null pointer.
class Argument {
 public:
  Argument(std::string_view name, const Tensor& tensor) : name_(name), tensor_(tensor) {}

  explicit operator bool() const { return static_cast<bool>(tensor_); }
  const Tensor& tensor() const { return tensor_; }

  const Argument& required(bool needed = true) const;
  const Argument& reachableBy(Device device) const;
  const Argument& ofType(std::initializer_list<DataType> types) const;
  const Argument& ofFloats() const;
  const Argument& ofRank(int rank) const;
  const Argument& ofShape(const Shape& shape) const;
  const Argument& withElements(int64_t count) const;

  /// Refuses the tensor unless it is absent or `holds`. `parts` say what it must be.
  template <class... Parts>
  const Argument& must(bool holds, const Parts&... parts) const {
    if (tensor_ && !holds) refuse(name_, " must ", parts..., ", got ", tensor_.toString());
    return *this;
  }

  template <class T>
  T* pointer() const {
    return static_cast<T*>(ofType({dataTypeOf<T>()}).tensor_.raw());
  }

  /// Of bool or uint8.
  uint8_t* flags() const;

  /// Reads the tensor if it is present, and else `all`.
  template <class T>
  kernels::Column<T> column(T all = {}) const {
    if constexpr (std::is_floating_point_v<T>) {
      ofType({DataType::kFp32, DataType::kFp64});
    } else {
      ofType({DataType::kInt32, DataType::kUint32, DataType::kInt64, DataType::kUint64});
    }
    return {all, tensor_.raw(), tensor_.type()};
  }

 private:
  std::string_view name_;
  Tensor tensor_;
};

/// Whether one tensor's memory ends before the other's begins.
bool apart(const Tensor& a, const Tensor& b);

void requireVocabSize(int64_t vocab_size);
void requireId(std::string_view field, int64_t id, int32_t vocab_size);
void requireWithin(std::string_view field, int64_t value, int64_t least, int64_t most);
void requireApart(std::string_view name, const Tensor& tensor, std::string_view other_name,
                  const Tensor& other);
void requireNotNegative(std::string_view field, int64_t value);
void requireTemperature(std::string_view field, float value);
void requireBias(std::string_view field, int32_t id, float value);
void requireTopK(std::string_view field, int64_t value);
void requireProbability(std::string_view field, float value);

/// Logits of shape [rows, pitch]. A `vocab_size` of 0 stands for the pitch.
kernels::LogitRows checkLogits(const Tensor& logits, int32_t vocab_size, Device device);

kernels::MaskRows checkMasks(const Tensor& words_of_rows, const Tensor& mask_rows,
                             const kernels::LogitRows& logits, Device device);

kernels::OutputRows checkOutputs(const Outputs& outputs, int32_t rows, Device device);

uint64_t freshSeed();

}  // namespace tokendraw
