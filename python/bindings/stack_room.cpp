#include "stack_room.h"

#include <Python.h>
#include <pthread.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "taichi_lite/runtime/cpu/stack.h"

// NOLINTBEGIN(readability-identifier-naming): Python's names. They are null before 3.14.1.
extern "C" [[gnu::weak]] int PyUnstable_ThreadState_SetStackProtection(PyThreadState*, void*,
                                                                       std::size_t);
extern "C" [[gnu::weak]] void PyUnstable_ThreadState_ResetStackProtection(PyThreadState*);
// NOLINTEND(readability-identifier-naming)

namespace taichi_lite::python {
namespace {

// Python's limits on recursion are made for the usual 8 MiB, so a thread that has that keeps it.
constexpr std::size_t enough_bytes = std::size_t{7} << 20;
constexpr std::int64_t own_stack_bytes = std::int64_t{16} << 20;

std::size_t thread_stack_bytes() {
  pthread_attr_t attributes;
  std::size_t bytes = 0;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return 0;
  pthread_attr_getstacksize(&attributes, &bytes);
  pthread_attr_destroy(&attributes);
  return bytes;
}

// From 3.14, Python checks its depth against the stack's bounds, and has to be told of a switch.
// One that cannot be told stays where it is, and raises RecursionError in time.
bool can_switch() {
  return PY_VERSION_HEX < 0x030e0000 || PyUnstable_ThreadState_SetStackProtection != nullptr;
}

thread_local bool needs_room = can_switch() && thread_stack_bytes() < enough_bytes;

class OnOwnStack {
 public:
  explicit OnOwnStack(std::span<std::byte> stack) {
    needs_room = false;
    if (PyUnstable_ThreadState_SetStackProtection == nullptr) return;
    PyUnstable_ThreadState_SetStackProtection(PyThreadState_Get(), stack.data(), stack.size());
  }
  OnOwnStack(const OnOwnStack&) = delete;
  OnOwnStack& operator=(const OnOwnStack&) = delete;
  ~OnOwnStack() {
    needs_room = true;
    if (PyUnstable_ThreadState_ResetStackProtection == nullptr) return;
    PyUnstable_ThreadState_ResetStackProtection(PyThreadState_Get());
  }
};

}  // namespace

void with_stack_room(const std::function<void()>& work) {
  if (!needs_room) {
    work();
    return;
  }
  cpu::Stack stack(own_stack_bytes);
  const OnOwnStack switched(stack.memory());
  stack.run(work);
}

}  // namespace taichi_lite::python
