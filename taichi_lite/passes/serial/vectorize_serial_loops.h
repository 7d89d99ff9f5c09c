// Runs serial loops a vector at a time although their iterations depend on one another, as those of
// dynamic programming do. The results are exactly those of running them in order.
//
//   Before                                  After
//   for j in range(1, n):                   j = 1
//       t[j] = max(t[j - 1], t[j + w])      while j + 16 <= n and not -16 < w <= 0:
//                                               t[j:j + 16] = running_max(t[j - 1], t[j + w:][:16])
//                                               j += 16
//                                           for j in range(j, n):
//                                               t[j] = max(t[j - 1], t[j + w])
//
// The loop as written takes over at the first vector that fails a test. Loops whose iterations do
// not meet are left to LLVM.
#pragma once

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

// It changes only tasks of one lane, and leaves their `lanes` at 1.
void vectorize_serial_loops(ir::Kernel& kernel, Variant variant, const Target& target);

// The lanes of a task's vectors. In a task of one lane, its `lane_index` holds that number.
int vector_width(const ir::Task& task);

}  // namespace taichi_lite::passes
