// Loads an element once where the kernel reads it again, or reads what it has just stored. The
// backward pass then adds to its gradient once, and depends less on what memory holds by then.
//
//   Before                              After
//   y[i] = x[i] * x[i]                  loaded = x[i]
//                                       square = loaded * loaded
//                                       y[i] = square
//   z[i] = y[i] + 1                     z[i] = with_derivative(square, y[i]) + 1
//
// The last line takes its value from `square`, while its gradient still passes through `y[i]`.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes::autodiff {

void reuse_loads(ir::Kernel& kernel);

}  // namespace taichi_lite::passes::autodiff
