// Runs several trips of a serial loop together, where each has an inner loop that loads the same
// values. What a trip does with that loop's result still happens in order.
//
//   Before                                  After
//   for c in range(k):                      for c in range(0, k - 1, 2):
//       d = 0                                   d0 = d1 = 0
//       for j in range(m):                      for j in range(m):
//           d += (x[i, j] - y[c, j]) ** 2           shared = x[i, j]
//       if d < least: ...                           d0 += (shared - y[c, j]) ** 2
//                                                   d1 += (shared - y[c + 1, j]) ** 2
//                                               if d0 < least: ...
//                                               if d1 < least: ...
//                                           for c in the rest: as before
#pragma once

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

void block_trips(ir::Kernel& kernel, Variant variant, const Target& target);

}  // namespace taichi_lite::passes
