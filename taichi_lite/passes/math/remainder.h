// C's fmod, and Python's % and //, for f32 and f64.
#pragma once

#include "taichi_lite/passes/math/term.h"

namespace taichi_lite::passes::math {

// Exact, with the sign of x.
Term fmod(Term x, Term y);
Term floor_mod(Term x, Term y);
Term floor_div(Term x, Term y);

}  // namespace taichi_lite::passes::math
