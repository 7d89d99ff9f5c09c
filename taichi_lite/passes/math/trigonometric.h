// sin, cos, tan and their inverses, for f32 and f64.
#pragma once

#include "taichi_lite/passes/math/quadrant.h"

namespace taichi_lite::passes::math {

// sin and cos of one reduced angle share all but their last few operations.
Quantity sin(const ReducedAngle& angle);
Quantity cos(const ReducedAngle& angle);
Quantity tan(const ReducedAngle& angle);

Quantity asin(Quantity x);
Quantity acos(Quantity x);
Quantity atan2(Quantity y, Quantity x);

}  // namespace taichi_lite::passes::math
