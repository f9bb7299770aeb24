#include "bindings.h"
#include "results.h"

namespace tokendraw::python {
namespace {

void bindModule(nb::module_& module) {
  startModule();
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
  bindBeams(module);
  bindCompaction(module);
  bindArrays(module);
}

}  // namespace
}  // namespace tokendraw::python

NB_MODULE(_native, module) { tokendraw::python::bindModule(module); }
