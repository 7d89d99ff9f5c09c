// Leaves fast math on only for long sums and their terms, and only where another rounding can
// change nothing but the last digits of what is stored. A subtraction, a root or a comparison could
// turn that change into a NaN or a decision, in this kernel or in one that computes the value
// again.
//
//   Before                              After
//   for k in range(n):                  for k in range(n):
//       s += a[k] * b[k]  # fast            s += a[k] * b[k]  # fused, and added up in any order
//   y[i] = s                            y[i] = s
//   z[i] = u * u + v * v  # fast        z[i] = u * u + v * v  # rounded as written
//
// With `y[i] = sqrt(s)` or `int(s)`, the sum would be rounded as written too. A term such as
// `1 / sqrt(u * u + v * v)` stays fast despite its root, since a sum of squares keeps its sign.
// On a GPU, products also fuse in what atomics add up and in long sums that are written out.
#pragma once

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

void limit_fast_math(ir::Kernel& kernel, Variant variant, const Target& target);

// Whether it was traced with fast math. Ask before `limit_fast_math`, which may leave no sign of
// it.
bool uses_fast_math(const ir::Kernel& kernel);

}  // namespace taichi_lite::passes
