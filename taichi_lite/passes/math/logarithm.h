// Logarithms, for f32 and f64.
#pragma once

#include <cstdint>

#include "taichi_lite/passes/math/floating_point.h"

namespace taichi_lite::passes::math {

// How zeros, subnormals, negative numbers, infinity and NaN get their results. The bits are the
// same. On a GPU a branch costs as many instructions as the selections, and keeps others waiting.
enum class RareCases : std::uint8_t { branch, select };

Quantity log(Quantity x, RareCases rare);
// Exact at every power of two.
Quantity log2(Quantity x, RareCases rare);

// Has enough extra bits that exp of any multiple of it keeps full precision. It means something
// only for a positive finite x. `estimates` is for f32 on a GPU.
Pair precise_log(Quantity x, bool estimates);

}  // namespace taichi_lite::passes::math
