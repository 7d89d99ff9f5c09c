// A kernel's PTX, compiled by the driver, and the launches of its tasks.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "taichi_lite/runtime/cuda/context.h"
#include "taichi_lite/runtime/cuda/kernel_abi.h"

namespace taichi_lite::cuda {

// The one parameter of every task of a launch. The driver copies it when a task is queued.
class TaskParameter {
 public:
  TaskParameter(const Signature& signature, const LaunchHeader& header,
                std::span<const Slot> arguments);
  TaskParameter(const TaskParameter&) = delete;
  TaskParameter& operator=(const TaskParameter&) = delete;
  ~TaskParameter() = default;

  // In the form that the driver takes.
  void** pointers() { return &pointer_; }

 private:
  // The driver reads only as much of this as the entry function declares.
  struct Value {
    LaunchHeader header;
    std::array<Slot, inline_slot_limit> slots;
  };
  static_assert(sizeof(Value) <= 4096, "every driver allows 4 KiB of parameters");

  Value value_;  // not cleared, which would be slow
  void* pointer_ = &value_;
};

// The context must be current to construct or use one, and one thread uses it at a time.
class Module {
 public:
  // Throws an Error that holds the driver's log if the PTX does not compile, and one of kind
  // `out_of_memory` if the GPU has no room for the code or its local memory.
  Module(const Context& context, const Signature& signature, const Program& program);

  // Queues every task. It waits for nothing and allocates nothing. If the driver lacks the memory
  // for a task, it calls `make_way` and tries that task again.
  void launch(const Signature& signature, const LaunchHeader& header,
              std::span<const Slot> arguments, const std::function<void()>& make_way);

  [[nodiscard]] std::size_t task_count() const { return tasks_.size(); }
  // How a task is launched with these arguments, from which `parameter` was made.
  KernelNode describe_task(std::size_t number, const Signature& signature,
                           std::span<const Slot> arguments, TaskParameter& parameter);

 private:
  struct Task {
    TaskLaunch launch;
    FunctionHandle function = nullptr;
    // The GPU holds so many blocks at once, if each has this much dynamic shared memory.
    std::int64_t resident_blocks = 0;
    std::int64_t shared_bytes = -1;
  };

  struct Unload {
    const Context* context;
    void operator()(ModuleHandle module) const {
      context->dispose(context->driver().unload_module, module);
    }
  };

  void size_grid(Task& task, const Signature& signature, std::int64_t shared_bytes) const;

  const Context& context_;
  std::unique_ptr<OpaqueModule, Unload> handle_;
  std::vector<Task> tasks_;
};

}  // namespace taichi_lite::cuda
