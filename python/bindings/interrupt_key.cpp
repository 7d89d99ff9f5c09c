#include "interrupt_key.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <ctime>

#include "bindings.h"
#include "taichi_lite/runtime/cpu/interruption.h"

namespace taichi_lite::python {
namespace {

// A process has one handler for each signal, so this state is the process's too.
std::atomic<void (*)(int)> interpreter_handler = nullptr;
long last_look = -1;  // guarded by the GIL

// Python raises KeyboardInterrupt in the main thread alone.
// glibc 2.28, which the wheels run on, has no gettid().
bool is_main_thread() { return syscall(SYS_gettid) == getpid(); }

void on_interrupt(int number) {
  if (is_main_thread()) cpu::Interruptible::interrupt();
  interpreter_handler.load()(number);
}

// `signal.signal` replaces our handler with the interpreter's, as a notebook does for each cell.
void wrap_interpreter_handler() {
  struct sigaction action = {};
  if (sigaction(SIGINT, nullptr, &action) != 0 || (action.sa_flags & SA_SIGINFO) != 0) return;
  const auto current = action.sa_handler;
  if (current == SIG_DFL || current == SIG_IGN) return;
  // Any other handler is ours, or one that may call ours in turn.
  if (interpreter_handler != nullptr && current != interpreter_handler) return;
  const py::module_ signal = py::module_::import("_signal");
  if (!signal.attr("getsignal")(SIGINT).is(signal.attr("default_int_handler"))) return;
  const cpu::Interruptible first_use;  // allocates the thread's storage, which a handler must not
  interpreter_handler = current;
  action.sa_handler = on_interrupt;
  sigaction(SIGINT, &action, nullptr);
}

}  // namespace

void listen_for_interrupt_key() {
  // A system call would take half of a launch, so look only once in each tick of a few
  // milliseconds.
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  if (now.tv_nsec != last_look) {
    last_look = now.tv_nsec;
    if (is_main_thread()) wrap_interpreter_handler();
  }
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

void note_new_signal_handler() { last_look = -1; }

}  // namespace taichi_lite::python
