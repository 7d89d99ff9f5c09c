// pow, for f32 and f64.
#pragma once

#include "taichi_lite/passes/math/quantity.h"

namespace taichi_lite::passes::math {

// Whether `pow` with this exponent is a few multiplications, divisions and a root.
bool has_shortcut(ir::Value exponent);
Quantity short_power(Quantity x, ir::Value exponent);

// `estimates` is for f32 on a GPU.
Quantity pow(Quantity x, Quantity y, bool estimates);

}  // namespace taichi_lite::passes::math
