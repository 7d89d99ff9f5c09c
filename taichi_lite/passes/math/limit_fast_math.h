// Leaves fast math on only for long sums and their terms, and only where another rounding can
// change nothing but the last digits of what is stored. A subtraction, a root or a comparison could
// turn that change into a NaN or a decision, in this kernel or in one that computes the value
// again.
//
//   for k in range(n): s += a[k] * b[k]           fused, and added up in any order
//   for k in range(n): s += 1 / sqrt(u*u + v*v)   fused too: a sum of squares keeps its sign
//   y[i] = s                                      ...but not if this were sqrt(s) or int(s)
//   z[i] = u * u + v * v                          rounded as written
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void limit_fast_math(ir::Kernel& kernel, Variant variant);

}  // namespace taichi_lite::passes
