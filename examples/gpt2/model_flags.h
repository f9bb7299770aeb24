#pragma once

#include <CLI/CLI.hpp>
#include <string>

#include "tokendraw/device.h"

namespace gpt2 {

/// Adds --model and --device. Parsing sets `device` even when its flag is absent.
inline void addModelFlags(CLI::App& app, std::string& model, tokendraw::Device& device) {
  const auto choose = [&device](const std::string& name) {
    const bool cuda = name == "cuda" || (name == "auto" && tokendraw::cudaAvailable());
    device = cuda ? tokendraw::Device::kCuda : tokendraw::Device::kCpu;
  };
  app.add_option("--model", model, "A Hugging Face name or a folder");
  app.add_option_function<std::string>("--device", choose, "auto takes the GPU if there is one")
      ->check(CLI::IsMember({"auto", "cpu", "cuda"}))
      ->default_str("auto")
      ->force_callback();
}

}  // namespace gpt2
