// Picks the SIMD width of each parallel task from a cost estimate, and records why. The task's code
// changes only where `plan_nest` gives the lanes to an inner loop. With AVX-512:
//
//   Before                              After
//   parallel for i in x:                parallel for i in x:  # 16 lanes
//       y[i] = 2 * x[i]                     y[i] = 2 * x[i]
//
//   parallel for i in x:                parallel for i in x:  # 1 lane: "the loop prints"
//       print(x[i])                         print(x[i])
//
// A nonzero `requested` overrides the estimate, but not the cases that need one lane.
#pragma once

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

void choose_lanes(ir::Kernel& kernel, int requested, Variant variant, const Target& target);

}  // namespace taichi_lite::passes
