// Makes each iteration of a parallel loop run several neighbouring rows together, which is known as
// unroll and jam. That pays in two cases. The rows of a product share what an inner loop loads:
//
//   Before                                  After
//   parallel for i, j in c:                 parallel for i in range(0, n, 2), j in range(m):
//       s = 0                                   s0 = s1 = 0
//       for k in range(p):                      for k in range(p):
//           s += a[i, k] * b[k, j]                  shared = b[k, j]
//       c[i, j] = s                                 s0 += a[i, k] * shared
//                                                   s1 += a[i + 1, k] * shared
//                                               c[i, j], c[i + 1, j] = s0, s1
//
// And in `c[i, j] = a[j, i]`, the rows read neighbouring scalars, so the lanes move a whole tile.
// The rows that do not fill a block run one by one.
#pragma once

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

void block_rows(ir::Kernel& kernel, Variant variant, const Target& target);

}  // namespace taichi_lite::passes
