// Makes it an error that only part of a block reaches a barrier. The last block of a loop may have
// fewer threads than the others.
//
//   Before                              After
//   parallel for i in range(n):         parallel for i in range(n):
//                                           threads = count_threads(True)
//       if x[i] > 0:                        if x[i] > 0:
//           barrier()                           assert count_threads(True) == threads
//                                               barrier()
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void check_barriers(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
