// Stops the kernel, with the index and the shape, before any access outside a field or an array. It
// runs in debug mode. Here `x` has 1024 elements:
//
//   Before                              After
//   x[i] = 1                            check(u64(i) < 1024, "index [{}] is out of bounds...")
//                                       x[i] = 1
//
// The comparison is unsigned, so a negative index fails it too.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void check_bounds(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
