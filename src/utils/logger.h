#pragma once

#include <memory>
#include <string_view>

#include "tokendraw/log.h"

namespace spdlog {
class logger;
}

namespace tokendraw {

/// A logger outside spdlog's registry, so that the host's own loggers stay as they are.
class Logger {
 public:
  explicit Logger(LogSink sink);
  void log(LogLevel level, std::string_view message) const;

 private:
  std::shared_ptr<spdlog::logger> logger_;
};

}  // namespace tokendraw
