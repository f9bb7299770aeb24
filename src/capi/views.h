// The C structs that several calls share, as C++ ones.
#pragma once

#include <memory>

#include "tokendraw/c_api.h"
#include "tokendraw/log.h"
#include "tokendraw/outputs.h"

namespace tokendraw::capi {

/// `owner` names the struct that holds `device`, or is empty.
Device toDevice(const char* owner, td_device device);
Tensor toTensor(const td_logits& logits, const char* name = "logits");
Outputs toOutputs(const td_outputs* given, Place place);
td_outputs fromOutputs(const Outputs& outputs);
LogSink toLogSink(td_log_sink sink);

/// An array with one value for each row of `logits`, in their place. Null gives an absent tensor.
template <class T>
Tensor perRowOf(const Tensor& logits, const T* values) {
  return {logits.place(), {logits.shape()[0]}, values};
}

/// The caller's allocators. Each is null where the built-in one serves.
struct Allocators {
  Allocators(Device device, const td_allocator& given, const td_allocator& given_host);

  std::unique_ptr<Allocator> own;
  std::unique_ptr<Allocator> host;
};

}  // namespace tokendraw::capi
