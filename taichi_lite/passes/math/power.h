// pow, for f32 and f64.
#pragma once

#include "taichi_lite/passes/math/term.h"

namespace taichi_lite::passes::math {

Term pow(Term x, Term y);

}  // namespace taichi_lite::passes::math
