// exp and tanh, for f32 and f64.
#pragma once

#include "taichi_lite/passes/math/floating_point.h"

namespace taichi_lite::passes::math {

Quantity exp(Quantity x);
// The error before the last rounding is far below half a unit, so an exact result comes out exact.
// `x.low` is ignored where `x.high` overflows, underflows or is not finite.
Quantity exp(Pair x);
Quantity tanh(Quantity x);

// The same for f32, from a GPU's estimates, in half as many instructions.
Quantity estimated_exp(Quantity x);
Quantity estimated_tanh(Quantity x);

}  // namespace taichi_lite::passes::math
