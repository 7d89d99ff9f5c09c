// Takes contention out of the remaining atomics: those with one address accumulate in registers,
// and the others go to a copy of the target for each thread. Both need the updates to commute and
// to be unobserved until the loop ends. Each thread runs:
//
//   Before                              After
//   parallel for i in x:                partial = -0.0  # one for each lane
//       atomic_add(s[None], x[i])       parallel for i in x:
//       atomic_add(bins[b[i]], 1)           partial = partial + x[i]
//                                           atomic_add.copied(bins[b[i]], 1)
//                                       total = reduce_lanes(partial)
//                                       if lane_index == 0 and total is not -0.0:
//                                           atomic_add.copied(s[None], total)
//
// The launch decides whether copies pay. If it makes none, a `copied` atomic is an ordinary one.
#pragma once

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

void privatize_atomics(ir::Kernel& kernel, Variant variant, const Target& target);

}  // namespace taichi_lite::passes
