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

#include <cstddef>
#include <vector>

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

// The buffer's axes, from the one whose neighbours are closest in memory.
std::vector<std::size_t> axes_by_stride(const ir::Buffer& buffer);

void arrange_axes(ir::Kernel& kernel, const Target& target);

}  // namespace taichi_lite::passes
