#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace server {

/// A request that is answered with an HTTP error.
struct Refusal : std::runtime_error {
  Refusal(int http_status, const std::string& message, std::string field_name = {})
      : std::runtime_error(message), status(http_status), field(std::move(field_name)) {}

  int status;
  std::string field;  ///< Empty if no field is to blame.
};

inline Refusal badField(const std::string& field, const std::string& complaint) {
  return {400, field + " " + complaint, field};
}

}  // namespace server
