#pragma once

#include <filesystem>
#include <string>

namespace gpt2 {

inline constexpr const char* kDefaultModel = "openai-community/gpt2";

/// The folder that holds a model's files: `model` itself if it is a folder, else the cached copy of
/// the Hugging Face model of that name, which is downloaded first if need be. The cache lies in
/// $XDG_CACHE_HOME/tokendraw (by default under ~/.cache), and $HF_ENDPOINT names another hub.
std::filesystem::path findModel(const std::string& model);

}  // namespace gpt2
