// Refuses a kernel that plainly overwrites what its own backward pass needs. Other cases depend on
// run-time indices or on other kernels, and are left to `validate`.
#pragma once

#include "taichi_lite/passes/autodiff/reverse/backward_pass.h"

namespace taichi_lite::passes::autodiff {

void refuse_overwrites(const ir::Kernel& prepared, const BackwardPass& backward);

}  // namespace taichi_lite::passes::autodiff
