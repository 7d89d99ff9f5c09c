// Drops a branch of pure arithmetic that repeats an earlier one, as two calls of one `ti.func` on
// the same values give. The builder numbers only arithmetic, so all that follows from the second
// branch would be computed twice too.
//
//   Before                                  After
//   a = acos(x / y if y > 0 else 0)         a = acos(x / y if y > 0 else 0)
//   b = acos(x / y if y > 0 else 0)         b = a
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void merge_equal_branches(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
