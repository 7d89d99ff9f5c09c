// Forward-mode differentiation of a traced kernel. Beside each value that has a derivative, it
// computes that derivative, from the duals of what the kernel reads.
//
//   Before                              After
//   parallel for i in x:                parallel for i in x:
//       y[i] = sin(x[i])                    y[i] = sin(x[i])
//                                           y.dual[i] = x.dual[i] * cos(x[i])
//
// That product is zero where the dual is, even if the other factor is infinite or NaN.
#pragma once

#include "taichi_lite/passes/autodiff/shadows.h"

namespace taichi_lite::passes::autodiff {

// Gives a kernel that does all that the traced one does, and with each write to a buffer writes its
// derivative to the buffer's dual. Throws an Error of kind `syntax` for what it cannot
// differentiate.
ir::Kernel forward_mode(ir::Kernel traced, Shadows duals);

}  // namespace taichi_lite::passes::autodiff
