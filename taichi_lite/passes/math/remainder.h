// C's fmod, and Python's % and //, for f32 and f64.
#pragma once

#include "taichi_lite/passes/math/quantity.h"

namespace taichi_lite::passes::math {

// Exact, with the sign of x.
Quantity fmod(Quantity x, Quantity y);
Quantity floor_mod(Quantity x, Quantity y);
Quantity floor_div(Quantity x, Quantity y);

}  // namespace taichi_lite::passes::math
