#include "eager.h"

#include <structmember.h>

#include <array>
#include <cstddef>

#include "native_type.h"

namespace taichi_lite::python {
namespace {

struct EagerFunction {
  PyObject base;
  vectorcallfunc vectorcall;
  PyObject* attributes;
  PyObject* weak_references;
  PyObject* function;
};

EagerFunction& unwrap(PyObject* object) { return *reinterpret_cast<EagerFunction*>(object); }

PyObject* call(PyObject* self, PyObject* const* objects, std::size_t count, PyObject* keywords) {
  return guarded([&] {
    const EagerScope eager;
    return py::reinterpret_steal<py::object>(
        PyObject_Vectorcall(unwrap(self).function, objects, count, keywords));
  });
}

PyObject* create(PyTypeObject* type, PyObject* arguments, PyObject* /*keywords*/) {
  PyObject* function = nullptr;
  if (PyArg_ParseTuple(arguments, "O", &function) == 0) return nullptr;
  PyObject* const self = type->tp_alloc(type, 0);
  if (self == nullptr) return nullptr;
  unwrap(self).vectorcall = call;
  unwrap(self).function = Py_NewRef(function);
  return self;
}

PyObject* bind_to(PyObject* self, PyObject* instance, PyObject* /*owner*/) {
  if (instance == nullptr || instance == Py_None) return Py_NewRef(self);
  return PyMethod_New(self, instance);
}

// There is no `tp_clear`: every cycle through one of these also passes through a dict or a cell.
int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(unwrap(self).attributes);
  Py_VISIT(unwrap(self).function);
  return 0;
}

void destroy(PyObject* self) {
  PyTypeObject* const type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  PyObject_ClearWeakRefs(self);
  Py_CLEAR(unwrap(self).attributes);
  Py_CLEAR(unwrap(self).function);
  type->tp_free(self);
  Py_DECREF(type);
}

PyObject* represent(PyObject* self) { return PyObject_Repr(unwrap(self).function); }

}  // namespace

void EagerScope::remove_hook() {
  // A debugger may have hooked the interpreter instead.
  if (PyDict_GetItemString(PyImport_GetModuleDict(), "torch._dynamo") == nullptr) return;
  const py::handle native = PyDict_GetItemString(PyImport_GetModuleDict(), "torch._C");
  set_hook_ = native.attr("_dynamo").attr("eval_frame").attr("set_eval_frame");
  hook_ = set_hook_(py::none());
}

void EagerScope::restore_hook() noexcept {
  const py::error_scope pending;
  Py_XDECREF(PyObject_CallOneArg(set_hook_.ptr(), hook_.ptr()));
}

py::object make_eager_function_type() {
  // The type keeps pointers to these tables.
  static std::array<PyMemberDef, 4> members = {{
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(EagerFunction, vectorcall), READONLY},
      {"__dictoffset__", T_PYSSIZET, offsetof(EagerFunction, attributes), READONLY},
      {"__weaklistoffset__", T_PYSSIZET, offsetof(EagerFunction, weak_references), READONLY},
  }};
  static std::array<PyGetSetDef, 2> properties = {{
      {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict},
  }};
  static std::array<PyMethodDef, 2> methods = {{{"__reduce__", reduce_to_name, METH_NOARGS}}};
  std::array slots = {
      slot(Py_tp_new, create),
      slot(Py_tp_dealloc, destroy),
      slot(Py_tp_traverse, traverse),
      slot(Py_tp_call, PyVectorcall_Call),
      slot(Py_tp_descr_get, bind_to),
      slot(Py_tp_repr, represent),
      slot(Py_tp_members, members.data()),
      slot(Py_tp_getset, properties.data()),
      slot(Py_tp_methods, methods.data()),
      PyType_Slot{},
  };
  return make_function_type("taichi_lite._base._core.EagerFunction", sizeof(EagerFunction),
                            slots.data());
}

}  // namespace taichi_lite::python
