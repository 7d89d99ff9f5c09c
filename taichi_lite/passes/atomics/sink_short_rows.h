// Makes a serial inner loop of the last axis of a loop that only accumulates, where that axis is
// short. The lanes then take whole rows, and none is left idle at a row's end. If the length is not
// known, the task is followed by a second for the other case, and one of the two has no iterations.
//
//   Before                                After
//   parallel for i, j in ndrange(n, m):   parallel for i, j in ndrange(0 if m <= 32 else n, m):
//       atomic_add(o[i], a[i, j])             atomic_add(o[i], a[i, j])
//                                         parallel for i in range(n if m <= 32 else 0):
//                                             for j in range(m):
//                                                 atomic_add(o[i], a[i, j])
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void sink_short_rows(ir::Kernel& kernel, Variant variant);

}  // namespace taichi_lite::passes
