// Where a loop updates the same element of a copied target in every pass, accumulates in a register
// and updates the element once, afterwards. It runs after `schedule_ranges`, so the loop may be the
// one along a row of the parallel loop. The same goes for the extremes of `protect_updates`.
//
//   Before                                    After
//   for j in row:                             partial = -0.0  # one for each lane
//       update.add.copied(sums[i], a[i, j])   for j in row:
//                                                 partial = partial + a[i, j]
//                                             if partial is not -0.0:
//                                                 update.add.copied(sums[i], partial)
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void accumulate_in_loops(ir::Kernel& kernel, Variant variant);

}  // namespace taichi_lite::passes
