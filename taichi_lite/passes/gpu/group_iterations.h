// Gives each GPU thread several iterations of a short loop, and runs them in step. All their loads
// then come before their stores, which memory needs to reach its bandwidth, and those of neighbours
// join into loads of 128 bits. A second loop takes the iterations that fill no group:
//
//   Before                              After
//   parallel for i in range(n):         groups = n // 4 if x and y are aligned else 0
//       y[i] = 2 * x[i]                 parallel for g in range(groups):
//                                           a, b, c, d = x[4 * g : 4 * g + 4]
//                                           y[4 * g : 4 * g + 4] = 2 * a, 2 * b, 2 * c, 2 * d
//                                       parallel for i in range(4 * groups, n):
//                                           y[i] = 2 * x[i]
//
// That loop also takes the ends of each row where border tests and clamps matter, so the first has
// none. An elementwise loop over several axes becomes one row first; see flat_loops.h.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void group_iterations(ir::Kernel& kernel, Variant variant);

}  // namespace taichi_lite::passes
