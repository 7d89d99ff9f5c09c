// Runs an ordered struct-for as its field lies in memory, where that gives the same results. It
// does if every iteration depends only on those that are no later on any axis, as in a
// Gauss-Seidel sweep with five points. Here the blocks have 8 x 8 cells:
//
//   Before                                  After
//   parallel for i, j in x:  # in order     parallel for I, J, a, b in ndrange(n, n, 8, 8):
//       x[i, j] = x[i - 1, j] + 1               i, j = 8 * I + a, 8 * J + b
//                                               x[i, j] = x[i - 1, j] + 1
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void follow_memory_order(const ir::Kernel& kernel, ir::Task& task, Variant variant);

}  // namespace taichi_lite::passes
