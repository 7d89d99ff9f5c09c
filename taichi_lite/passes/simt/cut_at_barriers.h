// Lets one CPU thread run a whole block. The code between two barriers is a *phase*, and becomes a
// loop over the block's vectors of threads. What a thread needs in a later phase is computed again
// or kept in a local array. With 256 threads and 16 lanes:
//
//   Before                              After
//   t = lane_index                      for group in range(16):
//   v = x[start + t]                        t = 16 * group + lane
//   pad[t] = v                              kept[group] = pad[t] = x[start + t]
//   barrier()                           for group in range(16):
//   y[start + t] = v + pad[255 - t]         t = 16 * group + lane
//                                           y[start + t] = kept[group] + pad[255 - t]
//
// What all threads have in common runs once, outside the phases. After `converge_threads` that
// includes the conditions of all branches and loops that hold a barrier.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void cut_at_barriers(ir::Kernel& kernel, Variant variant);

}  // namespace taichi_lite::passes
