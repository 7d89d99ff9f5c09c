// Reduces an angle of any size by multiples of pi/2, for f32 and f64.
#pragma once

#include "taichi_lite/passes/math/quantity.h"

namespace taichi_lite::passes::math {

// angle = quadrant * pi/2 + rest (mod 2 pi), with |rest| at most a little over pi/4.
struct ReducedAngle {
  Quantity quadrant;  // an integer as wide as the angle; only its two low bits count
  Quantity rest;      // NaN for an angle that is not finite
};

ReducedAngle reduce_angle(Quantity angle);

}  // namespace taichi_lite::passes::math
