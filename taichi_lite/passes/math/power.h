// pow, for f32 and f64.
#pragma once

#include "taichi_lite/passes/math/quantity.h"

namespace taichi_lite::passes::math {

Quantity pow(Quantity x, Quantity y);

}  // namespace taichi_lite::passes::math
