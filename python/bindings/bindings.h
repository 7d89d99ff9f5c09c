// The parts of the extension module taichi_lite._base._core.
#pragma once

#include <pybind11/pybind11.h>

namespace taichi_lite::python {

namespace py = pybind11;

// Makes a C++ Error arrive in Python as the exception class for its kind.
void bind_errors();
void bind_numbers(py::module_& module);
void bind_frontend(py::module_& module);
void bind_runtime(py::module_& module);
void bind_trees(py::module_& module);
void bind_fields(py::module_& module);
void bind_quant(py::module_& module);
void bind_launcher(py::module_& module);
void bind_inspection(py::module_& module);
void bind_graphs(py::module_& module);
void bind_aot(py::module_& module);

}  // namespace taichi_lite::python
