// Calls of the math functions that a long task does not hold inline.
#pragma once

#include <vector>

#include "taichi_lite/codegen/llvm/emitter.h"

namespace taichi_lite::codegen {

// The first call of each of the kernel's routines adds its function to the module.
llvm::Value* emit_routine_call(Emitter& emitter, const ir::Node& node,
                               const std::vector<llvm::Value*>& operands);

}  // namespace taichi_lite::codegen
