// Written against the C API, because pybind11's classes cannot take vectorcalls and its dispatch
// alone would cost more than a launch.

#include <pybind11/pybind11.h>
#include <structmember.h>

#include <array>
#include <cstddef>
#include <string>
#include <utility>

#include "eager.h"
#include "launcher.h"
#include "native_type.h"

namespace taichi_lite::python {
namespace {

struct KernelFunction {
  PyObject base;
  vectorcallfunc vectorcall;
  PyObject* attributes;
  PyObject* weak_references;
  PyObject* kernel;  // the Python `Kernel`, which owns the launcher
  Launcher* launcher;
};

KernelFunction& unwrap(PyObject* object) { return *reinterpret_cast<KernelFunction*>(object); }

// An owned reference, or null. It is raw because a thread ends without the GIL.
thread_local PyObject* current_interceptor = nullptr;

std::pair<py::tuple, py::dict> arguments_of(const Call& call) {
  py::tuple arguments(call.positional);
  for (std::size_t k = 0; k < call.positional; ++k) arguments[k] = py::handle(call.objects[k]);
  py::dict keywords;
  for (py::ssize_t k = 0; call.keywords != nullptr && k < PyTuple_GET_SIZE(call.keywords); ++k) {
    keywords[PyTuple_GET_ITEM(call.keywords, k)] = py::handle(call.objects[call.positional + k]);
  }
  return {std::move(arguments), std::move(keywords)};
}

void tell_other_threads(py::handle function, const Call& call) {
  const py::int_ own(PyThread_get_thread_ident());
  if (watchers().size() == 1 && watchers().contains(own)) return;
  const auto [arguments, keywords] = arguments_of(call);
  const py::dict present = watchers().attr("copy")();
  for (const auto& [thread, watcher] : present) {
    if (!thread.equal(own)) watcher(function, arguments, keywords);
  }
}

py::object intercept(py::handle function, const Call& call) {
  const auto [arguments, keywords] = arguments_of(call);
  const py::object suspended = exchange_interceptor(py::none());
  try {
    py::object result = suspended(function, arguments, keywords);
    exchange_interceptor(suspended);
    return result;
  } catch (const std::exception&) {
    exchange_interceptor(suspended);
    throw;
  }
}

PyObject* call(PyObject* self, PyObject* const* objects, std::size_t count, PyObject* keywords) {
  return guarded([&] {
    const EagerScope eager;
    const KernelFunction& function = unwrap(self);
    const auto positional = static_cast<std::size_t>(PyVectorcall_NARGS(count));
    const Call made{function.kernel, objects, positional, keywords};
    if (PyDict_GET_SIZE(watchers().ptr()) != 0) tell_other_threads(self, made);
    return current_interceptor == nullptr ? function.launcher->launch(made) : intercept(self, made);
  });
}

PyObject* create(PyTypeObject* type, PyObject* arguments, PyObject* /*keywords*/) {
  PyObject* kernel = nullptr;
  if (PyArg_ParseTuple(arguments, "O", &kernel) == 0) return nullptr;
  return guarded([&] {
    auto& launcher = py::handle(kernel).attr("launcher").cast<Launcher&>();
    auto self = py::reinterpret_steal<py::object>(type->tp_alloc(type, 0));
    if (!self) throw py::error_already_set();
    KernelFunction& function = unwrap(self.ptr());
    function.vectorcall = call;
    function.kernel = Py_NewRef(kernel);
    function.launcher = &launcher;
    return self;
  });
}

PyObject* bind_to(PyObject* self, PyObject* instance, PyObject* /*owner*/) {
  if (instance == nullptr || instance == Py_None) return Py_NewRef(self);
  return PyObject_CallMethod(unwrap(self).kernel, "bind", "OO", self, instance);
}

// There is no `tp_clear`: every cycle through one of these also passes through a dict.
int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(unwrap(self).attributes);
  Py_VISIT(unwrap(self).kernel);
  return 0;
}

void destroy(PyObject* self) {
  PyTypeObject* const type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  PyObject_ClearWeakRefs(self);
  Py_CLEAR(unwrap(self).attributes);
  Py_CLEAR(unwrap(self).kernel);
  type->tp_free(self);
  Py_DECREF(type);
}

PyObject* represent(PyObject* self) {
  return guarded(
      [&] { return py::str("<kernel {}>").format(py::handle(unwrap(self).kernel).attr("name")); });
}

PyObject* gradient(PyObject* self, void* /*closure*/) {
  return PyObject_CallMethod(unwrap(self).kernel, "gradient", nullptr);
}

}  // namespace

const py::dict& watchers() {
  static const py::dict& never_freed = *new py::dict();  // it would outlive the interpreter
  return never_freed;
}

py::object interceptor() {
  return py::reinterpret_borrow<py::object>(current_interceptor != nullptr ? current_interceptor
                                                                           : Py_None);
}

py::object exchange_interceptor(const py::object& next) {
  py::object previous = interceptor();
  Py_XDECREF(std::exchange(current_interceptor, next.is_none() ? nullptr : next.inc_ref().ptr()));
  return previous;
}

py::object make_kernel_function_type() {
  // The type keeps pointers to these tables.
  static std::array<PyMemberDef, 5> members = {{
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(KernelFunction, vectorcall), READONLY},
      {"__dictoffset__", T_PYSSIZET, offsetof(KernelFunction, attributes), READONLY},
      {"__weaklistoffset__", T_PYSSIZET, offsetof(KernelFunction, weak_references), READONLY},
      {"_kernel", T_OBJECT, offsetof(KernelFunction, kernel), READONLY},
  }};
  static std::array<PyGetSetDef, 3> properties = {{
      {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict},
      {"grad", gradient, nullptr,
       "The kernel's gradient. Call it after the kernel, with the same arguments."},
  }};
  static std::array<PyMethodDef, 2> methods = {{{"__reduce__", reduce_to_name, METH_NOARGS}}};
  std::string documentation = "What @ti.kernel gives. It compiles when it is first called.";
  std::array slots = {
      slot(Py_tp_doc, documentation.data()),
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
  return make_function_type("taichi_lite._base._core.KernelFunction", sizeof(KernelFunction),
                            slots.data());
}

}  // namespace taichi_lite::python
