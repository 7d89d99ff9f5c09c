// Removes what the frontend says for the sake of differentiation, and all that only that needs. A
// kernel that is about to run has no use for it.
//
//   Before                                     After
//   ti.stop_grad(x)
//   y[i] = with_derivative(x[i], exp(z[i]))    y[i] = x[i]
//
// `with_derivative(a, b)` is the value `a` with the derivative of `b`. ir/op.h lists the other
// hints.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void drop_hints(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
