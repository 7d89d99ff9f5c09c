// Gives each integer division the cheapest form that the ranges of its operands allow. Rounding
// down costs extra only where a sign may be negative, and 64 bits only where 32 may not do.
//
//   Before                               After
//   for i in range(i64(1000)):           for i in range(i64(1000)):
//       x[i] = i // 7                        x[i] = i64(u32(i) / 7)
//       if n % d == 0: ...                   if raw_mod(n, d) == 0: ...
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void simplify_division(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
