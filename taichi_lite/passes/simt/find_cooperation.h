// Marks the tasks that use `ti.simt` as cooperative, and gives each its number of threads for a
// block. The passes that count on iterations being independent leave those tasks alone. Serial code
// that uses it becomes a block of one thread:
//
//   Before                              After
//   task:                               parallel task, in blocks of 1:
//       x[0] = ballot(x[0] > 0)             parallel for _ in range(1):
//                                               x[0] = ballot(x[0] > 0)
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void find_cooperation(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
