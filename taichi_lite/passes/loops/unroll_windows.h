// Unrolls the short loops over a window around an index, and those over the channels of a pixel.
// Later passes then see constant distances and components, as if the program had used `ti.static`.
//
//   Before                              After
//   parallel for i in range(n):         parallel for i in range(n):
//       s = 0                               s = a[max(i - 1, 0)] + a[max(i, 0)]
//       for d in range(-1, 1):
//           s += a[max(i + d, 0)]
//
// In a loop that uses `ti.simt`, windows stay loops, for `jam_phases`. It unrolls those over the
// scalars of a thread's own vector instead, which GPU programs leave to their compiler.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void unroll_windows(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
