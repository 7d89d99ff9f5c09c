// The host's own processor as a device.
#pragma once

#include <memory>
#include <string>

#include "taichi_lite/runtime/cpu/kernel_abi.h"
#include "taichi_lite/runtime/device.h"
#include "taichi_lite/runtime/launch_seeds.h"

namespace taichi_lite::cpu {

class CpuDevice : public Device {
 public:
  static std::shared_ptr<CpuDevice> create(const DeviceOptions& options = {});

  // The most threads that a loop runs on, the calling one included.
  [[nodiscard]] virtual int thread_count() const = 0;
  virtual LaunchSeeds& seeds() = 0;
  // Before the first launch: runs loops on the OpenMP threads of this shared library, if it is
  // loaded and has any, and says whether it will. Their stacks may be too small for recursion.
  virtual bool borrow_threads_of(const std::string& library) = 0;

  // The executable keeps the device alive, and `code`, which owns the function's memory.
  virtual std::unique_ptr<Executable> load(Signature signature, KernelFunction function,
                                           std::shared_ptr<void> code) = 0;
};

}  // namespace taichi_lite::cpu
