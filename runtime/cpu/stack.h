// Call stacks of our own, for work that may need more than the calling thread's has left.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <utility>

#include "taichi_lite/runtime/cpu/pages.h"

namespace taichi_lite::cpu {

// One thread at a time may use it.
class Stack {
 public:
  // Only the pages that are touched take memory. Throws an Error of kind `out_of_memory`.
  explicit Stack(std::int64_t bytes);

  [[nodiscard]] std::span<std::byte> memory() const { return memory_; }

  // Calls the function on this thread, with its frames on this stack. That costs little more than
  // a plain call. The function does not throw.
  template <typename Argument>
  void call(void (*function)(Argument*), Argument* argument) {
    call_erased(reinterpret_cast<void (*)(const void*)>(function), argument);
  }
  // The same for work that may throw, which then reaches the caller.
  void run(const std::function<void()>& work);

 private:
  void call_erased(void (*function)(const void*), const void* argument);

  Pages pages_;
  std::span<std::byte> memory_;
};

// Runs `work` on a stack that is large enough to compile any kernel.
void run_on_large_stack(const std::function<void()>& work);

// The same for work that gives a result.
template <typename Work>
auto on_large_stack(const Work& work) {
  std::optional<decltype(work())> result;
  run_on_large_stack([&] { result.emplace(work()); });
  return std::move(*result);
}

}  // namespace taichi_lite::cpu
