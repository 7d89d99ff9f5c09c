// Where each trip of a loop updates the same row, lets several trips share one pass over the row.
// An element is then loaded and stored once for all of them. Its updates keep their order.
//
//   Before                                  After
//   for k in range(p):                      for k in range(0, p - 1, 2):
//       for j in range(m):                      for j in range(m):
//           c[i, j] += a[i, k] * b[k, j]            t = c[i, j] + a[i, k] * b[k, j]
//                                                   c[i, j] = t + a[i, k + 1] * b[k + 1, j]
//                                           for k in the rest: as before
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void chain_updates(ir::Kernel& kernel, Variant variant);

}  // namespace taichi_lite::passes
