// Replaces `scope` and `leave`, the frontend's form of `break`, `continue` and `return`, with
// flags. Control then leaves a region only at its end or through an `exit_if`. In vector code those
// flags are exactly the lane masks.
//
//   Before                              After
//   parallel for i in x:                parallel for i in x:
//       if x[i] < 0:                        left = False
//           continue                        if x[i] < 0:
//       y[i] = x[i]                             left = True
//                                           if not left:
//                                               y[i] = x[i]
//
// A `break` sets such a flag too, and an `exit_if` on the flag follows directly in the loop's
// region.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void structure_exits(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
