// Leaves only the updates that the hardware has an atomic for, and exclusive additions to a run.
// Other exclusive ones become a read and a write, and the rest become compare-and-swap loops.
//
//   Before                              After
//   old = atomic_mul(p[k], 2)           old = p[k]
//                                       while 2 * old != old:
//                                           seen = compare_and_swap(p[k], old, 2 * old)
//                                           if seen == old: break
//                                           old = seen
//
//   atomic_add.copied(bins[k], 1)       if is_private:  # the launch gave this thread a copy
//                                           copy_of_bins[k] = copy_of_bins[k] + 1
//                                       else:
//                                           atomic_add(bins[k], 1)
//
// In a task with a target that is `only_in_place`, shared updates are likewise plain whenever one
// thread runs the loop.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void expand_atomics(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
