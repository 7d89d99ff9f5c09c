// Gives a kernel's float arguments and results elements in an array, so that they can have
// derivatives as any element does.
//
//   Before                              After
//   def f(a: float) -> float:           def f(a: float, scalars) -> float:
//       return a * x[0]                     scalars[1] = scalars[0] * x[0]
//                                           return scalars[0] * x[0]
#pragma once

#include <vector>

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes::autodiff {

// The array of f64 is the new last parameter, and its buffer is returned. It has an element for
// each scalar of these value parameters and then of the results, in order, integers included.
int expose_scalars(ir::Kernel& kernel, const std::vector<int>& parameters);

}  // namespace taichi_lite::passes::autodiff
