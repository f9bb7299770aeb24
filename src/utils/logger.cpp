#include "utils/logger.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <mutex>
#include <utility>

namespace tokendraw {
namespace {

// The levels of LogLevel follow spdlog's, from this one on.
constexpr int kFirstLevel = spdlog::level::debug;

class HostSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit HostSink(LogSink host) : sink_(std::move(host)) {}

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    sink_(static_cast<LogLevel>(message.level - kFirstLevel),
          {message.payload.data(), message.payload.size()});
  }
  void flush_() override {}

  LogSink sink_;
};

}  // namespace

Logger::Logger(LogSink sink) : logger_(std::make_shared<spdlog::logger>("tokendraw")) {
  if (sink) {
    logger_->sinks().push_back(std::make_shared<HostSink>(std::move(sink)));
    logger_->set_level(spdlog::level::debug);
  } else {
    logger_->sinks().push_back(std::make_shared<spdlog::sinks::stderr_sink_mt>());
    logger_->set_level(spdlog::level::warn);
  }
}

void Logger::log(LogLevel level, std::string_view message) const {
  logger_->log(static_cast<spdlog::level::level_enum>(static_cast<int>(level) + kFirstLevel),
               spdlog::string_view_t(message.data(), message.size()));
}

}  // namespace tokendraw
