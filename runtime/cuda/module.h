// A kernel's PTX, compiled by the driver, and the launches of its tasks.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "taichi_lite/runtime/cuda/context.h"
#include "taichi_lite/runtime/cuda/kernel_abi.h"

namespace taichi_lite::cuda {

// The context must be current to construct or use one, and one thread uses it at a time.
class Module {
 public:
  // Throws an Error that holds the driver's log if the PTX does not compile.
  Module(const Context& context, const Signature& signature, const Program& program);

  // Queues every task. It waits for nothing and allocates nothing.
  void launch(const Signature& signature, const LaunchHeader& header,
              std::span<const Slot> arguments);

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
