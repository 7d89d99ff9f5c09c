#include <exception>

#include "bindings.h"
#include "taichi_lite/runtime/cpu/interruption.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::python {
namespace {

void raise_in_python(const Error& error) {
  const SourceLocation& at = error.location();
  const py::object text = py::bytes(error.what()).attr("decode")("utf-8", "replace");
  const py::object file = py::module_::import("os").attr("fsdecode")(py::bytes(at.file));
  const py::object exception = py::module_::import("taichi_lite._base.errors")
                                   .attr("from_native")(static_cast<int>(error.kind()), text, file,
                                                        at.line, at.column, at.end_column);
  py::set_error(py::type::handle_of(exception), exception);
}

}  // namespace

void bind_errors() {
  // NOLINTNEXTLINE(performance-unnecessary-value-param): pybind11 fixes the signature
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      if (thrown) std::rethrow_exception(thrown);
    } catch (const Error& error) {
      raise_in_python(error);
    } catch (const cpu::Interrupted&) {
      if (PyErr_CheckSignals() == 0) PyErr_SetNone(PyExc_KeyboardInterrupt);
    }
  });
}

}  // namespace taichi_lite::python
