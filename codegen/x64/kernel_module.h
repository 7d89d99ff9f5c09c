// Builds the LLVM module of a kernel for the CPU's kernel ABI.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace llvm {
class Module;
}

namespace taichi_lite::codegen::x64 {

// The module's only external symbol, a cpu::KernelFunction.
inline constexpr const char* entry_name = "kernel";

void emit_kernel(llvm::Module& module, const ir::Kernel& lowered, Variant variant,
                 bool mask_registers);

}  // namespace taichi_lite::codegen::x64
