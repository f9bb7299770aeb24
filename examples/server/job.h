#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "server/choice.h"
#include "tokendraw/request.h"

namespace server {

/// One call of /v1/completions, checked.
struct Order {
  std::vector<std::vector<int32_t>> prompts;
  tokendraw::Request request;  ///< What the prompts share.
  int32_t n = 1;               ///< Choices per prompt.
  std::vector<std::string> stop;
  bool stream = false;
  bool stream_usage = false;

  size_t choices() const { return prompts.size() * n; }

  tokendraw::Request requestFor(size_t prompt) const {
    tokendraw::Request own = request;
    own.prompt = prompts[prompt];
    return own;
  }
};

/// Carries an order's results from the engine's thread to its connection's.
class Job {
 public:
  explicit Job(Order order) : order_(std::move(order)) {}

  const Order& order() const { return order_; }

  /// Either side gives up: the client has gone, or the server stops.
  void cancel() { cancelled_ = true; }
  bool cancelled() const { return cancelled_; }

  void push(Piece piece) {
    const std::lock_guard lock(mutex_);
    pieces_.push_back(std::move(piece));
    pushed_.notify_one();
  }

  /// The pieces since the last call; none if `patience` runs out.
  std::vector<Piece> take(std::chrono::milliseconds patience) {
    std::unique_lock lock(mutex_);
    pushed_.wait_for(lock, patience, [&] { return !pieces_.empty(); });
    return std::exchange(pieces_, {});
  }

 private:
  const Order order_;
  std::atomic<bool> cancelled_ = false;
  std::mutex mutex_;
  std::condition_variable pushed_;
  std::vector<Piece> pieces_;
};

}  // namespace server
