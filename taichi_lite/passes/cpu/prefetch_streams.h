// Prefetches what a loop reads in order, if it also gathers or scatters. The misses of
// those jumps hold up the processor's own prefetcher, and the loop then waits on the easy reads. It
// runs after `mask_lanes`, and asks once for each cache line of a vector.
//
// It does the same for a loop that only reduces one array, since the processor keeps too few lines
// of a single stream on their way to use the memory's bandwidth, and for one that reads elements
// so large that it computes for long between its loads.
//
//   Before                              After
//   for i in range(n):                  for i in range(n):
//       bins[b[i]] += v[i]                  prefetch(b[i + 512]); prefetch(v[i + 512])
//                                           bins[b[i]] += v[i]
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void prefetch_streams(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
