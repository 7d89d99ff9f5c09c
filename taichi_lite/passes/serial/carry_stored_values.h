// Keeps what a serial loop has just stored in registers for its next few iterations, which would
// otherwise wait for it to come back from memory.
//
//   Before                              After
//   for j in range(1, n):               last = y[0] if 1 < n else 0
//       y[j] = a * y[j - 1] + x[j]      for j in range(1, n):
//                                           last = a * last + x[j]
//                                           y[j] = last
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void carry_stored_values(ir::Kernel& kernel, Variant variant);
void carry_in_task(const ir::Kernel& kernel, ir::Task& task, Variant variant);

}  // namespace taichi_lite::passes
