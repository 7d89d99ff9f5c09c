// Has the threads of each block fill its shared arrays with zeros. With blocks of 256:
//
//   Before                              After
//   parallel for block in range(n):     parallel for block in range(n):
//       pad = SharedArray(512)              barrier()
//                                           for first in range(0, 512, 256):
//                                               pad[first + lane_index] = 0
//                                           barrier()
//       pad[x[lane_index]] += 1             pad[x[lane_index]] += 1
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void clear_shared_arrays(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
