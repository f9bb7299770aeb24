#include "gpt2/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <regex>
#include <system_error>

namespace gpt2 {
namespace {

bool isWebPage(std::string_view bytes) {
  const std::string start(bytes.substr(0, 256));
  return std::regex_search(start, std::regex(R"(^\s*<(!doctype|html))", std::regex::icase));
}

}  // namespace

void throwErrno(const std::filesystem::path& path) {
  throw FileError(path, std::generic_category().message(errno));
}

Descriptor::Descriptor(const std::filesystem::path& path, int open_flags)
    : descriptor_(open(path.c_str(), open_flags | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) throwErrno(path);
}

Descriptor::~Descriptor() { close(descriptor_); }

MappedFile::MappedFile(const std::filesystem::path& path) {
  const Descriptor file(path, O_RDONLY);
  struct stat status = {};
  if (fstat(file.get(), &status) != 0) throwErrno(path);
  if (!S_ISREG(status.st_mode)) throw FileError(path, "is not a regular file");
  size_ = static_cast<size_t>(status.st_size);
  if (size_ == 0) throw FileError(path, "is empty");

  void* data = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (data == MAP_FAILED) throwErrno(path);
  data_.reset(static_cast<char*>(data), [size = size_](char* start) { munmap(start, size); });

  if (bytes().starts_with("version https://git-lfs")) {
    throw FileError(path, "is a Git LFS pointer, not the file itself; run `git lfs pull`");
  }
  if (isWebPage(bytes())) throw FileError(path, "is an HTML page, not a model file");
}

}  // namespace gpt2
