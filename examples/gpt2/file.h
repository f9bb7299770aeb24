#pragma once

#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

namespace gpt2 {

/// A file that cannot be used. The message is "<path>: <cause>".
class FileError : public std::runtime_error {
 public:
  FileError(const std::filesystem::path& path, const std::string& cause)
      : std::runtime_error(path.string() + ": " + cause), cause_offset_(path.string().size() + 2) {}

  const char* cause() const noexcept { return what() + cause_offset_; }

 private:
  size_t cause_offset_;
};

/// Throws a `FileError` whose cause is `errno`.
[[noreturn]] void throwErrno(const std::filesystem::path& path);

/// An open file descriptor.
class Descriptor {
 public:
  Descriptor(const std::filesystem::path& path, int open_flags);
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int get() const { return descriptor_; }

 private:
  int descriptor_;
};

/// A model file, mapped read-only. It refuses what a failed download leaves in a file's place:
/// nothing, a Git LFS pointer or a web page.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);

  std::string_view bytes() const { return {data_.get(), size_}; }

 private:
  std::shared_ptr<char> data_;
  size_t size_ = 0;
};

}  // namespace gpt2
