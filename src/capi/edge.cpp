#include "capi/edge.h"

#include <array>
#include <cstdio>
#include <new>

#include "capi/views.h"
#include "tokendraw/request.h"

namespace tokendraw::capi {
namespace {

// Of a fixed size, so that reporting a lack of memory needs none.
thread_local std::array<char, 1024> last_error{};

td_result report(td_result result, const char* message) {
  std::snprintf(last_error.data(), last_error.size(), "%s", message);
  return result;
}

td_result resultOf(ErrorCode code) {
  switch (code) {
    case ErrorCode::kInvalidArgument: return TD_ERROR_INVALID_ARGUMENT;
    case ErrorCode::kOutOfMemory: return TD_ERROR_OUT_OF_MEMORY;
    case ErrorCode::kCuda: return TD_ERROR_CUDA;
    case ErrorCode::kCollective: return TD_ERROR_COLLECTIVE;
    case ErrorCode::kAssertion: return TD_ERROR_ASSERTION;
  }
  return TD_ERROR_INTERNAL;
}

}  // namespace

td_result reportCurrentException() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return report(resultOf(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    return report(TD_ERROR_OUT_OF_MEMORY, "out of host memory");
  } catch (const std::exception& error) {
    return report(TD_ERROR_INTERNAL, error.what());
  } catch (...) {
    return report(TD_ERROR_INTERNAL, "a callback threw an exception of an unknown type");
  }
}

}  // namespace tokendraw::capi

using namespace tokendraw;
using namespace tokendraw::capi;

const char* td_last_error() { return last_error.data(); }

const char* td_version() { return TOKENDRAW_VERSION; }

const char* td_status_name(td_status status) {
  const bool known = status >= TD_STATUS_RUNNING && status <= TD_STATUS_IDLE;
  return known ? nameOf(static_cast<Status>(status)) : nullptr;
}

bool td_cuda_available() { return cudaAvailable(); }

td_result td_synchronize(td_device device, td_stream stream) {
  return guarded([&] { synchronize(toDevice("", device), stream); });
}
