// Turns sparse fields into the columns of their trees, which are buffers of one axis that the later
// passes treat as any other. Here `x` and `y` lie in `pointer(i, 100).dense(i, 8)`:
//
//   Before                              After
//   parallel for i in x:                parallel for block in range(2, used + 2):
//     x[i] += 1                           if state[block] is active:
//                                           lane_loop for cell in range(8):
//                                             x[block * 8 + cell] += 1
//
//   y[k] = 1                            block = table[k // 8]
//                                       if block <= 0: block = claim_block(k // 8)
//                                       y[block * 8 + k % 8] = 1
//
// It comes after the passes that ask which iterations meet at an element, since they go by indices.
// It adds tasks of its own: a snapshot before a loop that changes the cells it runs over, and
// whatever has to be tidied after a deactivation.
#pragma once

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

void lower_sparse(ir::Kernel& kernel, const Target& target);

}  // namespace taichi_lite::passes
