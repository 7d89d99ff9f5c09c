// Takes a traced kernel to the form that `build_backward_pass` reads. It still does the same.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes::autodiff {

// Larger variables with run-time indices stay in memory, and the backward pass cannot use them.
inline constexpr int largest_variable = 1024;

void prepare(ir::Kernel& kernel);

}  // namespace taichi_lite::passes::autodiff
