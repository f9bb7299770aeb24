#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "gpt2/file.h"
#include "tokendraw/memory.h"

namespace gpt2 {

/// A .safetensors file. Every failure is a `FileError`.
class Safetensors {
 public:
  /// Checks that the header is well formed and that every tensor lies within the file.
  explicit Safetensors(const std::filesystem::path& path);

  bool contains(const std::string& name) const { return entries_.contains(name); }

  /// An fp32 copy of an F32, F16 or BF16 tensor, which must have this shape.
  tokendraw::Buffer load(const std::string& name, const tokendraw::Shape& shape,
                         tokendraw::Allocator& allocator, tokendraw::Stream stream = nullptr) const;

 private:
  struct Entry {
    std::string type;
    tokendraw::Shape shape;
    std::string_view bytes;
  };

  std::filesystem::path path_;
  MappedFile file_;
  std::map<std::string, Entry> entries_;
};

}  // namespace gpt2
