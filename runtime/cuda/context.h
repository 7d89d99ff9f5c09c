// One GPU's primary context, which every library in the process shares.
#pragma once

#include <cstdint>
#include <string>

#include "taichi_lite/runtime/cuda/driver.h"

namespace taichi_lite::cuda {

struct MemoryInfo {
  std::int64_t free = 0;
  std::int64_t total = 0;
};

// A plain value: the context is retained until the process ends, as the CUDA runtime does it.
// Releasing it would make every new device build it again, which takes hundreds of milliseconds.
class Context {
 public:
  // Throws an Error of kind `device` that says why there is no usable GPU with this number.
  explicit Context(int ordinal);

  [[nodiscard]] const Driver& driver() const { return driver_; }
  [[nodiscard]] ContextHandle handle() const { return handle_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] int compute_capability() const { return compute_capability_; }
  [[nodiscard]] int multiprocessors() const { return multiprocessors_; }
  [[nodiscard]] MemoryInfo memory_info() const;
  // Has the driver set this much local memory aside for each thread that the GPU can hold, as it
  // otherwise would in the middle of a launch. Throws an Error of kind `out_of_memory`.
  void reserve_local_memory(int bytes, const std::string& kernel) const;
  // The unit in which memory is mapped to addresses, or 0 if the driver or the GPU cannot do that.
  [[nodiscard]] std::int64_t page_bytes() const { return page_bytes_; }
  [[nodiscard]] MemoryProperties memory_properties() const {
    return {.location = {.id = ordinal_}};
  }

  // Whether this is a forked child, where the driver is unusable and locks may be held for ever.
  [[nodiscard]] bool is_inherited() const;

  // Hands something back to the driver once no queued work, of any stream, can be using it.
  template <typename Handle>
  void dispose(Status (*release)(Handle), Handle handle) const noexcept {
    when_idle([&] { release(handle); });
  }
  void when_idle(const auto& release) const noexcept {
    clean_up([&] {
      if (driver_.synchronize_context() == Status::success) release();
    });
  }
  // Calls `release` with the context current. It is for destructors, so it gives up in a forked
  // child and at exit, when the resource is lost anyway.
  void clean_up(const auto& release) const noexcept {
    if (is_inherited() || driver_.push_context(handle_) != Status::success) return;
    release();
    pop();
  }

  // Makes the context current on this thread, and later restores whichever was current before.
  class Scope {
   public:
    explicit Scope(const Context& context);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { context_.pop(); }

   private:
    const Context& context_;
  };

 private:
  void pop() const noexcept;

  Driver driver_;
  std::uint32_t fork_generation_;
  int ordinal_;
  ContextHandle handle_ = nullptr;
  std::string name_;
  int compute_capability_ = 0;
  int multiprocessors_ = 0;
  int resident_threads_ = 0;
  std::int64_t page_bytes_ = 0;
};

inline DeviceAddress device_address(const std::byte* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

}  // namespace taichi_lite::cuda
