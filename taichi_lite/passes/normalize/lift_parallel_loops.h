// Takes parallel loops out of the branches that `structure_exits` puts around all that follows a
// kernel's conditional `return`. A loop that is not to run gets an empty range.
//
//   Before                              After
//   if not left:                        if not left:
//       total[None] = 0                     total[None] = 0
//       parallel for i in range(n):     parallel for i in range(n if not left else 0):
//           total[None] += x[i]             total[None] += x[i]
//
// A struct-for has to keep the bounds of its domain, so its body tests the condition instead.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void lift_parallel_loops(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
