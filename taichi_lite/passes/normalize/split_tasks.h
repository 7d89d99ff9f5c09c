// Cuts the kernel into serial and parallel tasks, which run one after another. A value that a later
// task needs is computed again there, or passed through scratch. So are the results.
//
//   Before                              After
//   a = x[0]                            task:
//   end = n + 1                             passed[None] = x[0]
//   parallel for i in range(end):       parallel task:
//       y[i] = a                            end, a = n + 1, passed[None]
//   return a                                parallel for i in range(end):
//                                               y[i] = a
//                                       task:
//                                           result[None] = passed[None]
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void split_tasks(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
