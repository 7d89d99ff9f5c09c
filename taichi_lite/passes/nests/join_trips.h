// Where each lane walks along a row of its own, runs several trips of that loop in one pass, which
// loads a piece of each row and transposes them. The trips keep their order, so this also serves
// recurrences and the sums that must be rounded as written.
//
//   Before                              After
//   for j in range(m):                  for j in range(0, m - 3, 4):
//       s += a[i, j]                        p, q, r, t = a[i, j : j + 4]
//                                           s = s + p + q + r + t
//                                       for j in the rest:
//                                           s += a[i, j]
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void join_trips(ir::Kernel& kernel, Variant variant);

}  // namespace taichi_lite::passes
