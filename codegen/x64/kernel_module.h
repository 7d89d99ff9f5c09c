// Builds the LLVM module of a kernel for the CPU's kernel ABI.
#pragma once

#include "taichi_lite/codegen/x64/compile_units.h"
#include "taichi_lite/ir/kernel.h"

namespace llvm {
class Module;
}

namespace taichi_lite::codegen::x64 {

// A cpu::KernelFunction. It is the only external symbol of a whole kernel's module.
inline constexpr const char* entry_name = "kernel";

// A unit without the entry exports its tasks, and the one with it imports those.
void emit_kernel(llvm::Module& module, const ir::Kernel& lowered, const CompileUnit& unit,
                 Variant variant, bool mask_registers);

}  // namespace taichi_lite::codegen::x64
