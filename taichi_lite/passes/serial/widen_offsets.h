// Gives each offset that moves steadily through a scalar loop a 64-bit counter of its own. A 32-bit
// sum may wrap, so LLVM would otherwise compute and extend it again for every access.
//
//   Before                              After
//   for j in range(n):                  at = i64(i * m)
//       s += a[i * m + j]               for j in range(n):
//                                           s += a[at]
//                                           at += 1
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void widen_offsets(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
