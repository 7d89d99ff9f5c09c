// What the callable types that are written against Python's C API share.
#pragma once

#include <exception>

#include "bindings.h"

namespace taichi_lite::python {

// Runs `body`, and turns a C++ exception into a Python one as pybind11's own functions do.
template <typename Body>
PyObject* guarded(const Body& body) {
  try {
    return body().release().ptr();
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (const std::exception&) {
    py::detail::try_translate_exceptions();
  }
  return nullptr;
}

// The `__reduce__` of what is pickled by name and copied by reference, as a function is.
inline PyObject* reduce_to_name(PyObject* self, PyObject* /*unused*/) {
  return PyObject_GetAttrString(self, "__qualname__");
}

template <typename Pointer>
PyType_Slot slot(int id, Pointer* pointer) {
  return {id, reinterpret_cast<void*>(pointer)};
}

// A type whose instances take vectorcalls, and are bound to `self` as a function is.
inline py::object make_function_type(const char* name, int size, PyType_Slot* slots) {
  PyType_Spec specification = {name, size, 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC |
                                   Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR |
                                   Py_TPFLAGS_IMMUTABLETYPE,
                               slots};
  auto type = py::reinterpret_steal<py::object>(PyType_FromSpec(&specification));
  if (!type) throw py::error_already_set();
  return type;
}

}  // namespace taichi_lite::python
