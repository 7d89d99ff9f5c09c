// Gives the kernel one routine for each math function that `expand_math` has left in a long task,
// in each type and width that is called for.
//
//   Before                              After
//   for i in x:  # 16 lanes             for i in x:  # 16 lanes
//       x[i] = sin(sin(...))                x[i] = sin(sin(...))  # calls
//                                       routine sin on 16 lanes of f32:
//                                           ...  # the steps that a short task has inline
#pragma once

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

void add_routines(ir::Kernel& kernel, const Target& target, bool estimates);

}  // namespace taichi_lite::passes
