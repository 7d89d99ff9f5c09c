// Gives the inner loops that count down by one a counter that counts up, which is the form that
// later passes look for. The counter is the index's complement, so no bound can wrap.
//
//   Before                              After
//   for j in range(n, m, -1):           for k in range(~n, ~m):
//       x[i, j] -= x[i, j + 1]              j = -1 - k
//                                           x[i, j] -= x[i, j + 1]
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void count_upward(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
