#pragma once

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "gpt2/json_fields.h"

namespace gpt2 {

/// A temporary folder to write model files into.
class ModelFiles : public testing::Test {
 protected:
  ModelFiles() {
    std::string name = testing::TempDir() + "gpt2-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throwErrno(name);
    folder_ = name;
  }
  ~ModelFiles() override { std::filesystem::remove_all(folder_); }

  std::filesystem::path write(const std::string& name, const std::string& bytes) const {
    std::ofstream(folder_ / name, std::ios::binary) << bytes;
    return folder_ / name;
  }

  std::filesystem::path folder_;
};

/// Matches a call that throws a `FileError` naming both.
inline auto blames(const std::string& file, const std::string& cause) {
  return testing::ThrowsMessage<FileError>(
      testing::AllOf(testing::HasSubstr(file + ": "), testing::HasSubstr(cause)));
}

template <class T>
std::string rawBytes(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

inline std::string safetensorsBytes(const Json& header, const std::string& data) {
  const std::string text = header.dump();
  return rawBytes<uint64_t>({text.size()}) + text + data;
}

inline Json tensorEntry(const std::string& type, const Json& shape, const Json& offsets) {
  return {{"dtype", type}, {"shape", shape}, {"data_offsets", offsets}};
}

inline Json smallConfig() {
  return {{"model_type", "gpt2"}, {"vocab_size", 11}, {"n_positions", 16}, {"n_layer", 2},
          {"n_head", 2},          {"n_embd", 6},      {"bos_token_id", 9}, {"eos_token_id", 10}};
}

}  // namespace gpt2
