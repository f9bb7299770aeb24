// What each extension module sets up for itself.
#include "bindings.h"
#include "tokendraw/error.h"

namespace tokendraw::python {
namespace {

// Never released: it is needed until the interpreter ends.
PyObject* frameworks_module = nullptr;

PyObject* exceptionOf(ErrorCode code) {
  switch (code) {
    case ErrorCode::kInvalidArgument: return PyExc_ValueError;
    case ErrorCode::kOutOfMemory: return PyExc_MemoryError;
    case ErrorCode::kAssertion: return PyExc_AssertionError;
    default: return PyExc_RuntimeError;
  }
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    PyErr_SetString(exceptionOf(error.code()), error.what());
  }
}

}  // namespace

void startModule() {
  frameworks_module = nb::module_::import_("tokendraw._frameworks").release().ptr();
  nb::register_exception_translator(translate);
  // A decoder that a daemon thread or a framework's cache holds at exit is no fault of the user's.
  nb::set_leak_warnings(false);
}

nb::handle frameworks() { return frameworks_module; }

}  // namespace tokendraw::python
