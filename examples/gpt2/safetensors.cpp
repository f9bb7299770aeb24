#include "gpt2/safetensors.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "gpt2/json_fields.h"

namespace gpt2 {
namespace {

using tokendraw::Buffer;
using tokendraw::DataType;
using tokendraw::Place;
using tokendraw::Shape;
using tokendraw::Tensor;

static_assert(std::endian::native == std::endian::little, "safetensors are little-endian");

std::vector<int64_t> sizesOf(const Json& entry, const std::string& key) {
  std::vector<int64_t> sizes;
  for (const Json& size : requiredField(entry, key)) {
    sizes.push_back(integerIn(size, key, 0, std::numeric_limits<int64_t>::max()));
  }
  return sizes;
}

std::string_view bytesOf(const Json& entry, std::string_view data) {
  const std::vector<int64_t> offsets = sizesOf(entry, "data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    throw std::runtime_error("data_offsets is not a range");
  }
  if (offsets[1] > std::ssize(data)) {
    throw std::runtime_error("the file is cut off: its data ends at byte " +
                             std::to_string(data.size()) + ", the tensor at byte " +
                             std::to_string(offsets[1]));
  }
  return data.substr(offsets[0], offsets[1] - offsets[0]);
}

float fromBf16(uint32_t bits) { return std::bit_cast<float>(bits << 16); }

float fromFp16(uint32_t bits) {
  const uint32_t magnitude = (bits & 0x7FFF) << 13;
  const bool finite = (bits & 0x7C00) != 0x7C00;
  // Scaling corrects the exponent's bias, for subnormal numbers too.
  const float value = finite ? std::bit_cast<float>(magnitude) * 0x1p112F
                             : std::bit_cast<float>(magnitude | 0x7F800000);
  return std::copysign(value, fromBf16(bits));
}

std::vector<float> widen(std::string_view bytes, bool bf16) {
  std::vector<float> values(bytes.size() / 2);
  for (size_t i = 0; i < values.size(); ++i) {
    uint16_t bits = 0;
    std::memcpy(&bits, &bytes[2 * i], sizeof bits);  // The format promises no alignment.
    values[i] = bf16 ? fromBf16(bits) : fromFp16(bits);
  }
  return values;
}

}  // namespace

Safetensors::Safetensors(const std::filesystem::path& path) : path_(path), file_(path) {
  std::string_view rest = file_.bytes();
  uint64_t header_size = 0;
  if (rest.size() <= sizeof header_size || rest[sizeof header_size] != '{') {
    throw FileError(path, "is not a safetensors file");
  }
  std::memcpy(&header_size, rest.data(), sizeof header_size);
  rest.remove_prefix(sizeof header_size);
  if (header_size > rest.size()) throw FileError(path, "is cut off within its header");

  readJson(path, rest.substr(0, header_size), [&](const Json& header) {
    for (const auto& [name, entry] : header.items()) {
      if (name == "__metadata__") continue;
      try {
        entries_[name] = {.type = requiredField(entry, "dtype").get<std::string>(),
                          .shape = Shape(sizesOf(entry, "shape")),
                          .bytes = bytesOf(entry, rest.substr(header_size))};
      } catch (const std::exception& error) {
        throw std::runtime_error("tensor " + name + ": " + error.what());
      }
    }
  });
}

Buffer Safetensors::load(const std::string& name, const Shape& shape,
                         tokendraw::Allocator& allocator, tokendraw::Stream stream) const {
  const auto refusal = [&](const std::string& cause) {
    return FileError(path_, "tensor " + name + " " + cause);
  };
  if (!contains(name)) throw refusal("is missing");
  const Entry& entry = entries_.at(name);
  if (entry.shape != shape) {
    throw refusal("has shape " + entry.shape.toString() + ", but the model needs " +
                  shape.toString());
  }
  const bool narrow = entry.type == "F16" || entry.type == "BF16";
  if (!narrow && entry.type != "F32") {
    throw refusal("has type " + entry.type + ", not F32, F16 or BF16");
  }
  if (std::ssize(entry.bytes) != shape.elements() * (narrow ? 2 : 4)) {
    throw refusal("has " + std::to_string(entry.bytes.size()) + " bytes, which do not make " +
                  entry.type + " " + shape.toString());
  }

  const auto widened = narrow ? widen(entry.bytes, entry.type == "BF16") : std::vector<float>();
  const void* values = narrow ? static_cast<const void*>(widened.data()) : entry.bytes.data();
  return tokendraw::clone(Tensor(Place::kHost, DataType::kFp32, shape, values), allocator, stream);
}

}  // namespace gpt2
