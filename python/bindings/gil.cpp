#include "gil.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <thread>

#include "bindings.h"

namespace taichi_lite::python {
namespace {

// A call that takes longer waits for something that may never come, such as a queue's reader.
constexpr std::chrono::seconds patience{2};

// A process exits once, so this state is the process's too.
std::atomic<std::thread::id> exiting_thread;
std::atomic<int> calls_under_way = 0;
thread_local int calls_of_this_thread = 0;

struct CountedCall {
  CountedCall() {
    ++calls_under_way;
    ++calls_of_this_thread;
  }
  CountedCall(const CountedCall&) = delete;
  CountedCall& operator=(const CountedCall&) = delete;
  ~CountedCall() {
    --calls_of_this_thread;
    --calls_under_way;
  }
};

// Python aborts if it ends a thread that is writing to sys.stdout, and the launch that the thread
// prints for would keep its device locked.
void finish_calls() {
  exiting_thread = std::this_thread::get_id();
  if (calls_under_way > 0) {
    const GilReleased released;
    const auto deadline = std::chrono::steady_clock::now() + patience;
    while (calls_under_way > 0 && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
  if (calls_under_way == 0) return;
  // Where a pipe's reader is slow, this waits for the write, as any output at exit would.
  const py::handle stream = PySys_GetObject("stdout");
  if (stream) Py_XDECREF(PyObject_CallMethod(stream.ptr(), "flush", nullptr));
  PyErr_Clear();
}

// Python drops its exit handlers when it has called all of them, just before it ends daemon
// threads. Until then, a handler may still wait for a thread's kernels and expect their output.
struct ExitHandler {
  ExitHandler() = default;
  ExitHandler(const ExitHandler&) = delete;
  ExitHandler& operator=(const ExitHandler&) = delete;
  ~ExitHandler() {
    if (was_called) finish_calls();
  }

  bool was_called = false;  // multiprocessing drops a child's handlers without calling them
};

}  // namespace

bool call_with_gil(const std::function<void()>& work) {
  const CountedCall counted;
  const std::thread::id exiting = exiting_thread;
  if (exiting != std::thread::id() && exiting != std::this_thread::get_id()) return false;
  const py::gil_scoped_acquire gil;
  work();
  return true;
}

void watch_for_exit() {
  pthread_atfork(nullptr, nullptr, [] { calls_under_way = calls_of_this_thread; });
  py::module_::import("atexit").attr("register")(py::cpp_function(
      [handler = std::make_shared<ExitHandler>()] { handler->was_called = true; }));
}

}  // namespace taichi_lite::python
