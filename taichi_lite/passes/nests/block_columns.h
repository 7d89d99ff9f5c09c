// Where an inner loop walks down the columns that the lanes hold, runs several vectors of columns
// together. Memory delivers a few long pieces of a row much faster than many short ones.
// With 32 lanes:
//
//   Before                              After
//   parallel for j in range(m):         parallel for block, lane in ndrange(m / 64, 32):
//       s = 0                               j = 64 * block + lane
//       for i in range(n):                  s0 = s1 = 0
//           s += a[i, j]                    for i in range(n):
//       total[j] = s                            s0 += a[i, j]
//                                               s1 += a[i, j + 32]
//                                           total[j], total[j + 32] = s0, s1
//
// The columns that are left run a vector at a time, and so do all of them if wide blocks would be
// too few for the threads.
#pragma once

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

void block_columns(ir::Kernel& kernel, Variant variant, const Target& target);

}  // namespace taichi_lite::passes
