// What every C entry point does: it checks pointers and sizes, and stops exceptions.
#pragma once

#include <cstddef>
#include <cstring>
#include <span>

#include "tokendraw/c_api.h"
#include "utils/check.h"

namespace tokendraw::capi {

/// Keeps the message of the exception being handled, and returns its code.
td_result reportCurrentException() noexcept;

template <class Work>
td_result guarded(const Work& work) noexcept {
  try {
    work();
    return TD_OK;
  } catch (...) {
    return reportCurrentException();
  }
}

template <class T>
T& required(const char* name, T* pointer) {
  if (pointer == nullptr) refuse(name, " is null");
  return *pointer;
}

/// A `td_ids` or the like.
template <class List>
auto spanOf(const char* name, const List& list) {
  require(list.data != nullptr || list.count == 0, name, " is null, with a count of ", list.count);
  require(list.count <= INT32_MAX, name, " has a count of ", list.count, ", beyond int32");
  return std::span(list.data, list.count);
}

/// The size that a struct had in the first release. When one grows, specialise this for it. A new
/// field must not lie in the old tail padding, which an old caller counts in its size.
template <class Struct>
inline constexpr size_t kFirstSize = sizeof(Struct);
template <>
inline constexpr size_t kFirstSize<td_decoder_config> = offsetof(td_decoder_config, max_drafts);
template <>
inline constexpr size_t kFirstSize<td_request> = offsetof(td_request, beam_width);
template <>
inline constexpr size_t kFirstSize<td_outputs> = offsetof(td_outputs, parents);

template <class Struct>
void requireSize(const char* name, size_t size) {
  static_assert(kFirstSize<Struct> % alignof(Struct) == 0, "a new field lies in old tail padding");
  require(size >= kFirstSize<Struct>, name, ".size must be at least ", kFirstSize<Struct>, ", got ",
          size);
  require(size <= sizeof(Struct), name, ".size is ", size, ", and this version of the library has ",
          sizeof(Struct), " bytes there");
}

/// The caller's struct, with `defaults` for the fields that its header did not have yet.
template <class Struct>
Struct readSized(const char* name, const Struct* given, Struct defaults = {}) {
  requireSize<Struct>(name, required(name, given).size);
  std::memcpy(&defaults, given, given->size);
  return defaults;
}

/// Writes the fields that the caller's struct of `size` bytes has.
template <class Struct>
void writeSized(const char* name, Struct* to, size_t size, Struct value) {
  requireSize<Struct>(name, size);
  value.size = size;
  std::memcpy(&required(name, to), &value, size);
}

}  // namespace tokendraw::capi
