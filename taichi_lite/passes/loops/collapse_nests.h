// Makes a serial loop one more axis of the parallel loop around it, where it is all of that loop's
// work and its iterations are independent. A program that walks along rows by itself then has
// neighbouring columns in its lanes, and no gathers.
//
//   Before                              After
//   parallel for i in range(100):       parallel for i, j in ndrange(100, 200):
//       for j in range(200):                m[i, j] = 2 * m[i, j]
//           m[i, j] = 2 * m[i, j]
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

// Makes a serial loop one more axis of the parallel loop around it, where it is all of that loop's
// work and its iterations are independent. A program that walks along rows by itself then has
// neighbouring columns in its lanes, and no gathers.
void collapse_nests(ir::Kernel& kernel, Variant variant);

}  // namespace taichi_lite::passes
