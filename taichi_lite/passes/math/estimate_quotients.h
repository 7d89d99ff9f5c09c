// Puts a GPU's estimates in place of divisions and roots, which take about ten instructions each.
// The terms of long sums, which `limit_fast_math` has left fast, become products:
//
//   Before                              After
//   s += a / (x * sqrt(x))              y = rsqrt_estimate(x)
//                                       s += a * y * (y**2 * (1 + 1.5 * (1 - x * y**2)))
//
// So do their quotients that share any other divisor, or whose divisor is the same in every trip.
// Anywhere else only `1 / sqrt(x)` and `v / v.norm()` change. There the estimate is refined until
// it rounds as they do.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void estimate_quotients(ir::Kernel& kernel, Variant variant);

}  // namespace taichi_lite::passes
