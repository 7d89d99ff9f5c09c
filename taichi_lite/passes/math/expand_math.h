// Writes the math functions out as arithmetic, so that they vectorise and need no library. For f32:
//
//   Before                              After
//   y = exp(x)                          x = clamp(x, -105, 105)
//                                       k = round(x / ln2)
//                                       r = x - k * ln2  # in two steps, to keep its low bits
//                                       y = polynomial(r) * 2**k  # the power is built from bits
//
// A task with many of them keeps only those of its innermost loops inline, and as many loops
// further out as fit. The rest stay as they are, for `add_routines`.
#pragma once

#include <memory>

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

// With `estimates`, f32's exp, tanh and pow use a GPU's estimates. They do so whatever their use,
// so that equal variables give equal results in every kernel.
void expand_math(ir::Kernel& kernel, const Target& target, bool estimates);

bool is_math_function(const ir::Node& node);

// One function written out for f32 or f64, as the graph of an `ir::Routine` before `mask_lanes`.
std::shared_ptr<const ir::Graph> math_formula(ir::Op op, ir::Type type, const Target& target,
                                              bool estimates);

}  // namespace taichi_lite::passes
