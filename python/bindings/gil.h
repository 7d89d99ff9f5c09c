// Lets other Python threads run while this one is in the runtime, and calls back into Python.
#pragma once

#include <pybind11/pybind11.h>

#include <functional>

namespace taichi_lite::python {

// Every call that takes a device's lock needs one: the thread that holds the lock may be waiting
// for the GIL in order to print.
class GilReleased {
 public:
  GilReleased() : state_(PyEval_SaveThread()) {}
  GilReleased(const GilReleased&) = delete;
  GilReleased& operator=(const GilReleased&) = delete;
  ~GilReleased() { PyEval_RestoreThread(state_); }

 private:
  PyThreadState* state_;
};

// Runs `work` under the GIL, from any thread that does not hold it. Once the interpreter is
// exiting, only the thread that ends it may, and for any other this gives false.
bool call_with_gil(const std::function<void()>& work);

// Makes the interpreter's exit wait for the calls of `call_with_gil` that are under way.
void watch_for_exit();

}  // namespace taichi_lite::python
