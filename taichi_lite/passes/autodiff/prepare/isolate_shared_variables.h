// Gives each parallel loop a copy of its own of the outer variables that it changes. The originals
// can then become SSA values, and the backward pass finds each copy as its loop left it.
//
//   Before                              After
//   s = x[0]                            s = x[0]
//                                       copy = s
//   parallel for i in x:                parallel for i in x:
//       s += x[i]                           copy += x[i]
//                                       s = copy
//   y[0] = s * s                        y[0] = s * s
//
// Variables of more than `size_limit` scalars are left as they are.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes::autodiff {

// Variables of more than `size_limit` scalars are left as they are.
void isolate_shared_variables(ir::Kernel& kernel, int size_limit);

}  // namespace taichi_lite::passes::autodiff
