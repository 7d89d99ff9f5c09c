// Reverse-mode differentiation of a traced kernel: it makes `kernel.grad`. That takes the gradients
// of what the kernel wrote to the gradients of what it read.
//
//   Before                              After
//   parallel for i in x:                parallel for i in x:
//       y[i] = sin(x[i])                    g = y.grad[i]
//                                           y.grad[i] = 0
//                                           atomic_add(x.grad[i], g * cos(x[i]))
//
// That product is zero where `g` is, even if the other factor is infinite or NaN.
#pragma once

#include "taichi_lite/passes/autodiff/shadows.h"

namespace taichi_lite::passes::autodiff {

// Gives a kernel with the same parameters, to run after the traced one. It adds to the gradients of
// what that read, and clears those of what it assigned. It changes nothing else.
// Throws an Error of kind `syntax` for what it cannot differentiate.
ir::Kernel reverse_mode(ir::Kernel traced, const Shadows& gradients);

}  // namespace taichi_lite::passes::autodiff
