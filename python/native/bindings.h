#pragma once

#include "values.h"

namespace tokendraw::python {

/// The first call of each extension module.
void startModule();

void bindSample(nb::module_& module);
void bindDecoder(nb::module_& module);
void bindAcceptTokens(nb::module_& module);
void bindBeams(nb::module_& module);
void bindCompaction(nb::module_& module);
void bindArrays(nb::module_& module);

/// A parameter that takes any object, so that the refusal of a wrong one can name it.
inline auto parameter(const char* name) { return nb::arg(name).none(); }
inline auto optional(const char* name) { return parameter(name) = nb::none(); }

}  // namespace tokendraw::python
