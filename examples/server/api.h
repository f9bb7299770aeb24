#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <thread>

#include "server/engine.h"
#include "server/parse.h"

namespace httplib {
class Server;
}

namespace server {

struct HttpOptions {
  std::string host = "127.0.0.1";
  int port = 8000;
  size_t max_request_bytes = size_t{1} << 20;
  size_t max_queue = 64;
};

/// Answers HTTP on threads of its own for as long as it lives, and closes the engine at its end.
class Api {
 public:
  Api(const HttpOptions& options, const Service& service, Engine& engine);
  ~Api();

  int port() const { return port_; }

 private:
  Engine& engine_;
  std::unique_ptr<httplib::Server> http_;
  int port_;
  std::jthread listener_;
};

}  // namespace server
