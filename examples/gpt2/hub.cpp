#include "gpt2/hub.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <iostream>
#include <regex>
#include <system_error>

#include "gpt2/config.h"
#include "gpt2/safetensors.h"
#include "gpt2/tokenizer.h"
#include "gpt2/weights.h"

namespace gpt2 {
namespace {

namespace fs = std::filesystem;

struct ModelFile {
  const char* name;
  void (*check)(const fs::path&);
};

// The config comes first, so that another architecture is refused before its weights are fetched.
constexpr std::array<ModelFile, 3> kModelFiles{{
    {kConfigFile, [](const fs::path& path) { readConfig(path); }},
    {kTokenizerFile, [](const fs::path& path) { readVocabulary(path); }},
    {kWeightsFile, [](const fs::path& path) { const Safetensors file(path); }},
}};

std::string environmentOr(const char* name, const std::string& otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

// No part starts with a dot, so a name cannot lead out of the cache.
bool isHubName(const std::string& name) {
  return std::regex_match(name, std::regex(R"(\w[\w.-]{0,95}(/\w[\w.-]{0,95})?)"));
}

fs::path cacheFolder(const std::string& name) {
  const fs::path home = environmentOr("HOME", ".");
  return fs::path(environmentOr("XDG_CACHE_HOME", home / ".cache")) / "tokendraw" /
         std::regex_replace(name, std::regex("/"), "--");
}

std::string urlOf(const std::string& name, const std::string& file) {
  std::string endpoint = environmentOr("HF_ENDPOINT", "https://huggingface.co");
  if (!endpoint.ends_with('/')) endpoint += '/';
  return endpoint + name + "/resolve/main/" + file;
}

// The curl program brings the progress bar, proxies and certificates, and adds nothing to link.
bool runCurl(const std::string& url, const fs::path& to) {
  const auto arguments = std::to_array<const char*>(
      {"curl", "--fail", "--location", "--globoff", "--progress-bar", "--connect-timeout", "30",
       "--speed-time", "300", "--output", to.c_str(), "--url", url.c_str(), nullptr});
  pid_t child = 0;
  const int error = posix_spawnp(&child, arguments[0], nullptr, nullptr,
                                 const_cast<char* const*>(arguments.data()), environ);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot run curl");
  int status = 0;
  return waitpid(child, &status, 0) == child && status == 0;
}

// A file gets its name only once it has arrived whole and reads as what it should be.
void download(const std::string& name, const ModelFile& file, const fs::path& folder) {
  const Descriptor lock(folder / ".lock", O_RDWR | O_CREAT);
  if (flock(lock.get(), LOCK_EX) != 0) throwErrno(folder / ".lock");
  if (fs::exists(folder / file.name)) return;  // Another process fetched it meanwhile.

  const std::string url = urlOf(name, file.name);
  const fs::path partial = folder / (std::string(file.name) + ".partial");
  std::cerr << "Downloading " << url << '\n';
  try {
    if (!runCurl(url, partial)) {
      throw FileError(partial, "the download failed; check the model's name and the network");
    }
    file.check(partial);
  } catch (const FileError& error) {
    fs::remove(partial);
    throw FileError(url, error.cause());
  }
  fs::rename(partial, folder / file.name);
}

}  // namespace

fs::path findModel(const std::string& model) {
  if (fs::is_directory(model)) return model;
  if (!isHubName(model)) {
    throw std::invalid_argument("\"" + model + "\" is neither a folder nor a Hugging Face name");
  }
  fs::path folder = cacheFolder(model);
  fs::create_directories(folder);
  for (const ModelFile& file : kModelFiles) {
    if (!fs::exists(folder / file.name)) download(model, file, folder);
  }
  return folder;
}

}  // namespace gpt2
