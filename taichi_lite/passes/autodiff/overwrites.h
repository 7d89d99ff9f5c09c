// Refuses a kernel that plainly overwrites what its own backward pass needs. Other cases depend on
// run-time indices or on other kernels, and are left to `validate`.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes::autodiff {

// `needed` marks the loads that the backward pass repeats, and the atomic minima and maxima whose
// outcome it reads.
void refuse_overwrites(const ir::Kernel& kernel, const ir::NodeMap<bool>& needed);

}  // namespace taichi_lite::passes::autodiff
