// The parts of the extension module that serve the ops and the array protocols.
#pragma once

#include "bindings.h"

namespace taichi_lite::python {

void bind_interchange(py::module_& module);
void bind_ops(py::module_& module);

}  // namespace taichi_lite::python
