// Lets a signal handler stop the CPU launch that it has interrupted.
#pragma once

#include <atomic>
#include <exception>

#include "taichi_lite/runtime/cpu/kernel_abi.h"

namespace taichi_lite::cpu {

// What a stopped launch throws. Some of its iterations have run, and some perhaps in part.
class Interrupted : public std::exception {
 public:
  [[nodiscard]] const char* what() const noexcept override { return "the kernel was interrupted"; }
};

// While one exists, the launches of the thread that made it can be stopped.
class Interruptible {
 public:
  Interruptible();
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible();

  // Acts on the calling thread. It is safe in a signal handler, once this thread has made one.
  static void interrupt() noexcept;
  // Names the calling thread's running kernel, or with null says that it has ended.
  static void watch(KernelContext* context) noexcept;

 private:
  Interruptible* outer_;
  std::atomic<KernelContext*> running_ = nullptr;
  std::atomic<bool> requested_ = false;
};

}  // namespace taichi_lite::cpu
