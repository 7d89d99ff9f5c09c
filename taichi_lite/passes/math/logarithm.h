// Logarithms, for f32 and f64.
#pragma once

#include "taichi_lite/passes/math/floating_point.h"

namespace taichi_lite::passes::math {

Quantity log(Quantity x);
// Exact at every power of two.
Quantity log2(Quantity x);

// Has enough extra bits that exp of any multiple of it keeps full precision. It means something
// only for a positive finite x.
Pair precise_log(Quantity x);

}  // namespace taichi_lite::passes::math
