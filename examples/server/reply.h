#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "server/job.h"
#include "server/refusal.h"

namespace server {

std::string errorBody(const Refusal& refusal);

/// Writes an order's pieces in OpenAI's format: as server-sent events, or as one object at the end.
class Reply {
 public:
  Reply(const Order& order, const std::string& model_name);

  /// Returns what can be sent now.
  std::string add(const Piece& piece);
  bool complete() const { return unfinished_ == 0; }

 private:
  using Json = nlohmann::ordered_json;

  Json completion(const std::vector<Piece>& choices) const;
  Json withUsage(Json completion) const;

  const Order& order_;
  Json head_;
  std::vector<Piece> choices_;  // Each joins all pieces so far.
  size_t unfinished_;
};

}  // namespace server
