// Shrinks the stack of recursive calls to what a GPU's thread may have. The driver sets that much
// memory aside for every thread that the GPU can run at once.
//
//   Before                              After
//   call_stack: u32 [3145728]           call_stack: u32 [4096]
#pragma once

#include <cstdint>

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

// `bytes` is as `CompileOptions::cuda_stack_limit`.
void size_call_stack(ir::Kernel& kernel, std::int64_t bytes);

}  // namespace taichi_lite::passes
