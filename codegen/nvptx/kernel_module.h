// Builds the LLVM module of a kernel for the CUDA kernel ABI: one entry for each task.
#pragma once

#include <vector>

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/runtime/cuda/kernel_abi.h"

namespace llvm {
class Module;
}

namespace taichi_lite::codegen::nvptx {

std::vector<cuda::TaskLaunch> describe_tasks(const ir::Kernel& lowered);
void emit_kernel(llvm::Module& module, const ir::Kernel& lowered, Variant variant);

}  // namespace taichi_lite::codegen::nvptx
