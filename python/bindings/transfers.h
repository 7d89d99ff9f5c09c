#pragma once

#include "bindings.h"

namespace taichi_lite::python {

void bind_transfers(py::module_& module);

}  // namespace taichi_lite::python
