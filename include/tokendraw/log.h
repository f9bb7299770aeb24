#pragma once

#include <functional>
#include <string_view>

namespace tokendraw {

enum class LogLevel { kDebug, kInfo, kWarning, kError };

/// Receives every message. Without one, warnings and errors go to standard error.
using LogSink = std::function<void(LogLevel level, std::string_view message)>;

}  // namespace tokendraw
