// Decides which threads of a block share a vector, where the program lays them out as a tile. The
// lanes go along its rows or its columns, whichever gathers less, and each of those starts a new
// vector. With blocks of 12 by 12 threads, and 16 lanes:
//
//   Before                              After
//   y = lane_index // 12                y = lane_index // 16
//   x = lane_index % 12                 x = lane_index % 16
//   s += a[y, k] * b[k, x]              if x < 12:
//                                           s += a[y, k] * b[k, x]
//
// The task then has 192 threads for a block.
#pragma once

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

// `requested` is 0 where the user has not asked for a width.
void arrange_threads(ir::Kernel& kernel, int requested, const Target& target);

}  // namespace taichi_lite::passes
