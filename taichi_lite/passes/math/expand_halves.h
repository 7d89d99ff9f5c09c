// Computes f16 and bf16 arithmetic in f32, rounding after each op, and writes out the conversions
// that the target has no instruction for. With `a`, `b` and `c` in f16:
//
//   Before                              After
//   y = a * b + c                       product = f16(f32(a) * f32(b))
//                                       y = f16(f32(product) + f32(c))
//
// Sums, products and comparisons stay as they are on a GPU that has them, with the same bits.
#pragma once

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

void expand_halves(ir::Kernel& kernel, const Target& target);

}  // namespace taichi_lite::passes
