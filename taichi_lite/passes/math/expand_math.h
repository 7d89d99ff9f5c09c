// Writes the math functions out as arithmetic, so that they vectorise and need no library. For f32:
//
//   Before                              After
//   y = exp(x)                          x = clamp(x, -105, 105)
//                                       k = round(x / ln2)
//                                       r = x - k * ln2  # in two steps, to keep its low bits
//                                       y = polynomial(r) * 2**k  # the power is built from bits
//
// `fused` says whether the target rounds `mul_add` once.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

// `fused` says whether the target rounds `mul_add` once.
void expand_math(ir::Kernel& kernel, bool fused);

}  // namespace taichi_lite::passes
