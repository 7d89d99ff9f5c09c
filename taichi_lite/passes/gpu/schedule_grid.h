// Replaces each `parallel` node with a grid-stride loop, whose bounds the device computes. So the
// loop is right for any number of blocks. With blocks of 256, each GPU thread runs:
//
//   Before                              After
//   parallel for i in range(n):         at = 256 * block_index + lane_index
//       body(i)                         while at < n:
//                                           body(at)
//                                           at += 256 * block_count
//
// grid_walk.h has the loop over several axes. The pass also builds each block's copies of the
// targets that `privatize_atomics` chose; see block_copies.h.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void schedule_grid(ir::Kernel& kernel, Variant variant);

}  // namespace taichi_lite::passes
