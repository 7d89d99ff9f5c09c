// Marks the parallel loops that have to run as if they were serial, and has them count as written.
// They are those that `protect_updates` found or the user serialised and, in a kernel that is to
// run in order, those whose iterations may interact. With `cpu_max_num_threads=1`:
//
//   Before                              After
//   parallel for i in range(1, n):      parallel for i in range(1, n):  # one lane, in order
//       x[i] = x[i - 1] + 1                 x[i] = x[i - 1] + 1
//
//   parallel for i in range(1, n):      parallel for i in range(1, n):  # keeps its lanes
//       x[i] = y[i - 1] + 1                 x[i] = y[i - 1] + 1
//
// A range of iterations always counts up. So where an ordered loop is written to count down, its
// index is mirrored: `i` becomes `first + last - i`.
#pragma once

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

void keep_order(ir::Kernel& kernel, Variant variant, const Target& target);

}  // namespace taichi_lite::passes
