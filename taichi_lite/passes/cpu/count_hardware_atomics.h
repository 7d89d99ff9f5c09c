// Tells the runtime how many atomics of a loop can use no copy, as a target that is
// `only_in_place`. The scheduler then weighs their cost against the help of more threads, and
// `expand_atomics` gives them a plain form for the launches that one thread runs. The task's code
// does not change here.
//
//   Before                                  After
//   parallel for i in cell:                 parallel for i in cell:  # 1 update, only in place
//       k = atomic_add(count[cell[i]], 1)       k = atomic_add(count[cell[i]], 1)
//       members[cell[i], k] = i                 members[cell[i], k] = i
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void count_hardware_atomics(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
