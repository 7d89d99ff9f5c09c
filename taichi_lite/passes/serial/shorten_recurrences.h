// Regroups minima, maxima and integer sums in a serial loop, so that the operand which waits for
// the iteration before comes last. The rest is then computed while it waits.
//
//   Before                              After
//   for j in range(n):                  for j in range(n):
//       x = min(min(x, a[j]), b[j])         x = min(x, min(a[j], b[j]))
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void shorten_recurrences(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
