#include "server/api.h"

#include <httplib.h>
#include <sys/socket.h>

#include <chrono>
#include <ctime>

#include "server/reply.h"

namespace server {
namespace {

using httplib::Request;
using httplib::Response;

constexpr const char* kJson = "application/json";
constexpr std::chrono::milliseconds kHangUpCheck(20);
// Beyond one for each request that runs or waits, so that a full server still answers.
constexpr size_t kSpareThreads = 8;

void refuse(Response& response, const Refusal& refusal) {
  response.status = refusal.status;
  response.set_content(errorBody(refusal), kJson);
}

// Counts for itself, because httplib's limit misses bodies that are chunked or compressed.
std::string readBody(const Request& request, const httplib::ContentReader& reader, size_t limit) {
  // A web page cannot send this type to another origin unasked.
  if (!request.get_header_value("Content-Type").starts_with(kJson)) {
    throw Refusal(415, std::string("Content-Type must be ") + kJson);
  }
  std::string body;
  size_t received = 0;
  // What is too much is read and dropped: a client that is still sending would miss the answer.
  const bool whole = reader([&](const char* data, size_t size) {
    received += size;
    if (received <= limit) body.append(data, size);
    return received / 16 <= limit;
  });
  if (received > limit) throw Refusal(413, "the body has over " + std::to_string(limit) + " bytes");
  if (!whole) throw Refusal(400, "the body is cut off");
  return body;
}

// Returns false to drop the connection, which tells the client that the answer is not whole.
bool relay(Job& job, const std::string& model_name, httplib::DataSink& sink) {
  Reply reply(job.order(), model_name);
  while (!reply.complete()) {
    if (job.cancelled() || !sink.is_writable()) return false;
    std::string text;
    for (const Piece& piece : job.take(kHangUpCheck)) text += reply.add(piece);
    if (!text.empty() && !sink.write(text.data(), text.size())) return false;
  }
  sink.done();
  return true;
}

// Plain answers are chunked too, since only a content provider can see a client hang up.
void complete(Order order, const Service& service, Engine& engine, Response& response) {
  const auto job = std::make_shared<Job>(std::move(order));
  engine.submit(job);
  response.set_chunked_content_provider(
      job->order().stream ? "text/event-stream" : kJson,
      [job, &service](size_t, httplib::DataSink& sink) {
        return relay(*job, service.model_name, sink);
      },
      [job](bool) { job->cancel(); });
}

void addRoutes(httplib::Server& http, size_t max_bytes, const Service& service, Engine& engine) {
  http.Post("/v1/completions", [&, max_bytes](const Request& request, Response& response,
                                              const httplib::ContentReader& reader) {
    complete(parseOrder(readBody(request, reader, max_bytes), service), service, engine, response);
  });
  const nlohmann::json model = {{"id", service.model_name},
                                {"object", "model"},
                                {"created", std::time(nullptr)},
                                {"owned_by", "tokendraw"}};
  const nlohmann::json models = {{"object", "list"}, {"data", nlohmann::json::array({model})}};
  http.Get("/v1/models", [body = models.dump()](const Request&, Response& response) {
    response.set_content(body, kJson);
  });
  http.Get("/health", [&](const Request&, Response& response) {
    const Engine::Load load = engine.load();
    const nlohmann::json body = {{"running", load.running}, {"waiting", load.waiting}};
    response.set_content(body.dump(), kJson);
  });
}

void addErrorHandlers(httplib::Server& http) {
  // Before routing, or httplib would read a body of any size for a path that does not exist.
  http.set_pre_routing_handler([](const Request& request, Response&) {
    const std::string route = request.method + " " + request.path;
    if (route != "POST /v1/completions" && route != "GET /v1/models" && route != "GET /health") {
      throw Refusal(404, "there is no " + route);
    }
    return httplib::Server::HandlerResponse::Unhandled;
  });
  http.set_exception_handler([](const Request&, Response& response, std::exception_ptr thrown) {
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (const Refusal& refusal) {
      refuse(response, refusal);
    } catch (const std::exception& error) {
      refuse(response, Refusal(500, error.what()));
    }
  });
}

// Returns the port. httplib's own settings would let two servers share one, and keep only five
// connections waiting to be accepted.
int bindTo(httplib::Server& http, const std::string& host, int port) {
  socket_t listening = INVALID_SOCKET;
  http.set_socket_options([&](socket_t socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    listening = socket;
  });
  const int bound = port == 0                       ? http.bind_to_any_port(host)
                    : http.bind_to_port(host, port) ? port
                                                    : -1;
  http.set_socket_options(nullptr);
  if (bound < 0 || listen(listening, SOMAXCONN) != 0) {
    throw std::runtime_error("cannot listen on " + host + ":" + std::to_string(port) +
                             ": the port is taken or not allowed, or the host is not this machine");
  }
  return bound;
}

}  // namespace

Api::Api(const HttpOptions& options, const Service& service, Engine& engine)
    : engine_(engine), http_(std::make_unique<httplib::Server>()) {
  const size_t threads = service.decoder.max_slots + options.max_queue + kSpareThreads;
  http_->new_task_queue = [threads] { return new httplib::ThreadPool(threads); };
  http_->set_keep_alive_max_count(1);  // An idle connection would hold a thread.
  http_->set_tcp_nodelay(true);
  addRoutes(*http_, options.max_request_bytes, service, engine);
  addErrorHandlers(*http_);
  port_ = bindTo(*http_, options.host, options.port);
  listener_ = std::jthread([this] { http_->listen_after_bind(); });
  // Until then, `stop` would do nothing.
  while (!http_->is_running()) std::this_thread::yield();
}

Api::~Api() {
  engine_.close();
  http_->stop();
}

}  // namespace server
