// Marks the parallel loops that have to run as if they were serial, and has them count as written.
// They are those that `protect_updates` found and, in a kernel that is to run in order, those whose
// iterations may interact.
//
//   for i in range(1, n): x[i] = x[i - 1] + 1        one lane, in order
//   for i in range(1, n): x[i] = y[i - 1] + 1        keeps its lanes
#pragma once

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

void keep_order(ir::Kernel& kernel, Variant variant, const Target& target);

}  // namespace taichi_lite::passes
