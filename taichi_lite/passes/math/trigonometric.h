// sin, cos, tan and their inverses, for f32 and f64.
#pragma once

#include "taichi_lite/passes/math/quadrant.h"

namespace taichi_lite::passes::math {

// sin and cos of one reduced angle share all but their last few operations.
Term sin(const ReducedAngle& angle);
Term cos(const ReducedAngle& angle);
Term tan(const ReducedAngle& angle);

Term asin(Term x);
Term acos(Term x);
Term atan2(Term y, Term x);

}  // namespace taichi_lite::passes::math
