// Runs several vectors of a block's threads together where their phase has an inner loop. They then
// share its loads, and none waits for its own last sum.
//
//   Before                                  After
//   for y in range(16):                     for y in range(0, 16, 2):
//       s = kept[y]                             s0, s1 = kept[y], kept[y + 1]
//       for k in range(16):                     for k in range(16):
//           s += a[y, k] * b[k, lane]               row = b[k, lane]
//       kept[y] = s                                 s0 += a[y, k] * row
//                                                   s1 += a[y + 1, k] * row
//                                               kept[y], kept[y + 1] = s0, s1
#pragma once

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

void jam_phases(ir::Kernel& kernel, Variant variant, const Target& target);

}  // namespace taichi_lite::passes
