// Lets other Python threads run while this one is in the runtime.
#pragma once

#include <pybind11/pybind11.h>
#include <unistd.h>

namespace taichi_lite::python {

// Every call that takes a device's lock needs one: the thread that holds the lock may be waiting
// for the GIL in order to print.
class GilReleased {
 public:
  GilReleased() : state_(PyEval_SaveThread()) {}
  GilReleased(const GilReleased&) = delete;
  GilReleased& operator=(const GilReleased&) = delete;

  ~GilReleased() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      // An exiting interpreter ends a daemon thread by unwinding it, which would abort here.
      while (true) pause();
    }
  }

 private:
  PyThreadState* state_;
};

}  // namespace taichi_lite::python
