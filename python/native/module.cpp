#include "bindings.h"
#include "results.h"
#include "tokendraw/error.h"

namespace tokendraw::python {
namespace {

// Never released: it is needed until the interpreter ends.
PyObject* frameworks_module = nullptr;

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    PyErr_SetString(error.code() == ErrorCode::kInvalidArgument ? PyExc_ValueError
                    : error.code() == ErrorCode::kOutOfMemory   ? PyExc_MemoryError
                                                                : PyExc_RuntimeError,
                    error.what());
  }
}

void bindModule(nb::module_& module) {
  frameworks_module = nb::module_::import_("tokendraw._frameworks").release().ptr();
  nb::register_exception_translator(translate);
  // A decoder that a daemon thread or a framework's cache holds at exit is no fault of the user's.
  nb::set_leak_warnings(false);

  module.attr("__version__") = TOKENDRAW_VERSION;
  module.def("cuda_available", cudaAvailable,
             "Whether this build has CUDA and the machine a GPU that it supports.");
  nb::enum_<Status> statuses(module, "Status", nb::is_arithmetic(), "What became of a row.");
  for (int value = 0; value <= static_cast<int>(Status::kIdle); ++value) {
    statuses.value(nameOf(static_cast<Status>(value)), static_cast<Status>(value));
  }
  Results::bind(module);
  bindSample(module);
  bindDecoder(module);
  bindAcceptTokens(module);
  bindCompaction(module);
  bindArrays(module);
}

}  // namespace

nb::handle frameworks() { return frameworks_module; }

}  // namespace tokendraw::python

NB_MODULE(_native, module) { tokendraw::python::bindModule(module); }
