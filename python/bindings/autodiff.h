// Derives kernels from traced ones: reverse mode, forward mode and validation.
#pragma once

#include "bindings.h"

namespace taichi_lite::python {

void bind_autodiff(py::module_& module);
void bind_tape(py::module_& module);
void bind_sparse_tape(py::module_& module);

}  // namespace taichi_lite::python
