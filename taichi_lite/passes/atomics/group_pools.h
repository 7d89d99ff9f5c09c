// Where neighbouring iterations pool their values in one element, makes one iteration of them. No
// other then meets that element, so `demote_atomics` finds the updates plain.
//
//   Before                              After
//   parallel for i, j in ndrange(n, m): parallel for y, x in ndrange(n // 2, m // 2):
//       o[i // 2, j // 2] += a[i, j]        o[y, x] += a[2 * y, 2 * x]
//                                           o[y, x] += a[2 * y, 2 * x + 1]
//                                           o[y, x] += a[2 * y + 1, 2 * x]
//                                           o[y, x] += a[2 * y + 1, 2 * x + 1]
//
// If a length is no multiple of the pool's, the last pool of that axis is shorter.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void group_pools(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
