// Sorts and scans, both at once and as the steps of a graph.
#pragma once

#include "bindings.h"

namespace taichi_lite::python {

void bind_sorting(py::module_& module);

}  // namespace taichi_lite::python
