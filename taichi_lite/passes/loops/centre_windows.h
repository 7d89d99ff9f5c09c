// Makes a short loop over the neighbours of the parallel loop's index count their distances. All
// the lanes then make the same trips, `unroll_windows` applies, and the clamps become border tests.
//
//   Before                                          After
//   parallel for i in range(n):                     parallel for i in range(n):
//       for k in range(max(i - 1, 0), i + 2):           for d in range(3):
//           s += a[k]                                       if 0 <= i - 1 + d: s += a[i - 1 + d]
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void centre_windows(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
