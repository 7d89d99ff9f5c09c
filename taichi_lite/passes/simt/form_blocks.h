// Turns a cooperative loop into a loop over its blocks. All the threads of a block run each
// iteration of that, and `lane_index` is their number. With blocks of 256:
//
//   Before                              After
//   parallel for i in range(n):         parallel for block in range(ceil(n / 256)):
//       pad = SharedArray(256)              if lane_index < n - 256 * block:
//       pad[i % 256] = x[i]                     pad[lane_index] = x[256 * block + lane_index]
//
// Threads take the indices of several axes row by row, or in their `cell_order`. On the CPU, a
// second copy of the body serves the blocks that are whole and lie within their rows, with no mask
// and no division.
#pragma once

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

void form_blocks(ir::Kernel& kernel, const Target& target);

}  // namespace taichi_lite::passes
