// Moves the loads of an element's scalars before the stores to it. Once `group_iterations` has
// interleaved several iterations, nothing could tell that this is safe.
//
//   Before                              After
//   x[i].x = x[i].x + 1                 a, b = x[i].x, x[i].y
//   x[i].y = x[i].y + 1                 x[i].x = a + 1
//                                       x[i].y = b + 1
#pragma once

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

void hoist_loads(ir::Kernel& kernel, Variant variant, const Target& target);

}  // namespace taichi_lite::passes
