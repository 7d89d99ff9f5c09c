// Leaves only the updates that a GPU has an exact atomic for, and writes out block reductions. With
// blocks of 256 threads, which are 8 warps:
//
//   Before                              After
//   old = atomic_mul(p[k], 2)           old = p[k]
//                                       while 2 * old != old:
//                                           seen = compare_and_swap(p[k], old, 2 * old)
//                                           if seen == old: break
//                                           old = seen
//
//   total = reduce_lanes(s)             for d in 16, 8, 4, 2, 1: s += shuffle(s, lane ^ d)
//                                       if lane == 0: shared[warp] = s
//                                       barrier()
//                                       total = shared[lane % 8]
//                                       for d in 4, 2, 1: total += shuffle(total, lane ^ d)
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void expand_gpu_atomics(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
