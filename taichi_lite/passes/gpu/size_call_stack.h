// Fits a thread's local memory to what a GPU can give it. The driver sets that much aside for every
// thread that the GPU can run at once, whatever the grid. So this shrinks the stack of recursive
// calls, and refuses a task whose other local buffers are too large.
//
//   Before                              After
//   call_stack: u32 [3145728]           call_stack: u32 [4096]
#pragma once

#include <cstdint>

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

// `bytes` is as `CompileOptions::cuda_stack_limit`. Throws an Error of kind `limit`.
void size_call_stack(ir::Kernel& kernel, std::int64_t bytes);

}  // namespace taichi_lite::passes
