// Leaves fast math on only where another rounding can change nothing but the last digits of what is
// stored. A subtraction, a root or a comparison can turn such a change into a NaN or a decision.
//
//   y[i] = a * x[i] + y[i]                      one fused multiply-add
//   y[i] = 1 / sqrt(u * u + v * v)              fused too: a sum of squares keeps its sign
//   y[i] = sqrt(r * r - (u * u + v * v))        rounded as written
//   k[i] = int(a * x[i] + b)                    rounded as written
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void limit_fast_math(ir::Kernel& kernel, Variant variant);

}  // namespace taichi_lite::passes
