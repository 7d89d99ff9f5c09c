// The natural logarithm, for f32 and f64.
#pragma once

#include "taichi_lite/passes/math/floating_point.h"

namespace taichi_lite::passes::math {

Term log(Term x);

// Whether x is anything but a positive normal number.
Term is_unusual(Term x);

// log(x * 2^shift) with enough extra bits that exp of any multiple of it keeps full precision.
// `x` is a positive normal number.
Pair precise_log(Term x, Term shift);

// Scales a subnormal number into the normal range: gives y and shift with x = y * 2^shift.
Terms normalise(Term x);

}  // namespace taichi_lite::passes::math
