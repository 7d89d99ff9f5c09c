// A generation of NVIDIA GPUs, and the PTX that kernels compile to for it. It needs no driver.
#pragma once

#include <memory>
#include <string>

#include "taichi_lite/codegen/llvm/machine.h"
#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/runtime/cuda/kernel_abi.h"
#include "taichi_lite/target.h"

namespace taichi_lite::codegen::nvptx {

class Gpu {
 public:
  // As 90 for sm_90. Takes the newest known generation that such a GPU can run.
  explicit Gpu(int compute_capability, std::optional<DiskCache> cache = {});

  [[nodiscard]] const Target& target() const { return target_; }
  cuda::Program compile(const ir::Kernel& lowered, Variant variant);
  // The output is LLVM IR or assembly, which is PTX.
  std::string list(const ir::Kernel& lowered, Variant variant, Output output);

 private:
  Target target_;
  std::unique_ptr<Machine> machine_;
};

}  // namespace taichi_lite::codegen::nvptx
