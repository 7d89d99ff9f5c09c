// Keeps `torch.compile` out of our own Python code. It hooks the interpreter, and would compile
// each frame that holds a tensor, down to those that trace a kernel.
#pragma once

#include "bindings.h"

namespace taichi_lite::python {

// While one of these lives, this thread's Python code runs as it is written.
class EagerScope {
 public:
  EagerScope() {
    if (_PyInterpreterState_GetEvalFrameFunc(PyInterpreterState_Get()) !=
        _PyEval_EvalFrameDefault) {
      remove_hook();
    }
  }
  EagerScope(const EagerScope&) = delete;
  EagerScope& operator=(const EagerScope&) = delete;
  ~EagerScope() {
    if (hook_) restore_hook();
  }

 private:
  void remove_hook();
  void restore_hook() noexcept;

  py::object set_hook_;
  py::object hook_;
};

// The type of a wrapper that calls a function in an `EagerScope`. A wrapper in Python would have a
// frame of its own, which `torch.compile` would compile again for each kind of argument.
py::object make_eager_function_type();

}  // namespace taichi_lite::python
