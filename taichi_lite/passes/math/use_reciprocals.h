// Takes the terms of long sums off the divider, which is several times slower than a multiplication
// in vector code. It changes only the quotients and roots that `limit_fast_math` has left fast.
//
//   Before                              After
//   s += a / (x * sqrt(x))              y = rsqrt_estimate(x)
//                                       f = y**3 * (1 + 1.5 * (1 - x * y * y))
//                                       if any(x is not within 2**-82 and 2**82):  # seldom
//                                           a, f = a / (x * sqrt(x)), 1  # in those lanes
//                                       s += a * f
//
// Quotients that share any other divisor, as a vector's components do, share one exact reciprocal
// in the same way. So do all lanes where they have the same divisor.
#pragma once

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

void use_reciprocals(ir::Kernel& kernel, const Target& target);

}  // namespace taichi_lite::passes
