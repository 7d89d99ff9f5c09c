// Makes the innermost axis of each parallel loop the one along which memory is contiguous, since
// that is the axis that lanes and GPU threads share out. On the CPU, trailing axes too short to
// fill a vector are unrolled into the body.
//
//   Before                                     After
//   parallel for j, i in ndrange(200, 100):    parallel for i, j in ndrange(100, 200):
//       m[i, j] = 0                                m[i, j] = 0
//
//   parallel for i, k in ndrange(1000, 3):     parallel for i in range(1000):
//       p[i, k] = 0                                p[i, 0] = 0; p[i, 1] = 0; p[i, 2] = 0
#pragma once

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

void arrange_axes(ir::Kernel& kernel, const Target& target);

}  // namespace taichi_lite::passes
