// What a pickle holds of a layout tree: its nodes, and the active cells of the sparse ones.
#pragma once

#include "bindings.h"

namespace taichi_lite::python {

void bind_stored_trees(py::module_& module);

}  // namespace taichi_lite::python
