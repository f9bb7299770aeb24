// Python numbers and lists as C++ values. A refusal names the field.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

namespace tokendraw::python {

namespace nb = nanobind;

/// The module `tokendraw._frameworks`.
nb::handle frameworks();

[[noreturn]] inline void refuseType(const char* field, const char* wanted, nb::handle value) {
  PyErr_Format(PyExc_TypeError, "%s must be %s, got %s", field, wanted,
               Py_TYPE(value.ptr())->tp_name);
  throw nb::python_error();
}

[[noreturn]] inline void refuseValue(const char* field, const std::string& reason) {
  throw nb::value_error((field + (" " + reason)).c_str());
}

inline bool isArray(nb::handle value) {
  return !PyList_Check(value.ptr()) && nb::hasattr(value, "__dlpack__");
}

/// A `uint64_t` is a seed: a negative one counts by its bits, as it does in an int64 array.
template <class T>
T toNumber(const char* field, nb::handle value) {
  if constexpr (std::is_floating_point_v<T>) {
    const double number = PyFloat_AsDouble(value.ptr());
    if (number == -1 && PyErr_Occurred() != nullptr) {
      PyErr_Clear();
      refuseType(field, "a number", value);
    }
    return static_cast<T>(number);
  } else {
    const nb::object integer = nb::steal(PyNumber_Index(value.ptr()));
    if (!integer.is_valid()) {
      PyErr_Clear();
      refuseType(field, "an integer", value);
    }
    if (T number{}; nb::try_cast(integer, number)) return number;
    if (std::make_signed_t<T> number{}; nb::try_cast(integer, number))
      return static_cast<T>(number);
    refuseValue(field, "must fit in " + std::to_string(8 * sizeof(T)) + " bits, got " +
                           nb::str(integer).c_str());
  }
}

template <class T>
std::optional<T> toOptional(const char* field, nb::handle value) {
  if (value.is_none()) return std::nullopt;
  return toNumber<T>(field, value);
}

/// Takes any iterable or array. `T` is a number, or a vector of them.
template <class T>
std::vector<T> toList(const char* field, nb::handle value) {
  const nb::object items = isArray(value) ? frameworks().attr("to_list")(value) : nb::borrow(value);
  if (!nb::isinstance<nb::iterable>(items)) refuseType(field, "a sequence", items);
  std::vector<T> values;
  for (const nb::handle item : items) {
    if constexpr (std::is_arithmetic_v<T>) {
      values.push_back(toNumber<T>(field, item));
    } else {
      values.push_back(toList<typename T::value_type>(field, item));
    }
  }
  return values;
}

}  // namespace tokendraw::python
