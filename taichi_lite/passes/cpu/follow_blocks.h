// Runs a loop over a dense field with a blocked layout block by block, with the lanes along a
// *strip*: the last few axes of a block, whose cells follow one another in memory. An access at a
// constant distance from the index then loads whole vectors, from this block or from the next.
// Here the blocks have 8 x 8 cells:
//
//   Before                                  After
//   parallel for i, j in ndrange(64, 64):   parallel for I, J, cell in ndrange(8, 8, 64):
//       v[i, j] = u[i, j + 1]                   if cell % 8 < 7: x = u_strips[I, J, cell + 1]
//                                               else:            x = u_strips[I, J + 1, cell - 7]
//                                               v_strips[I, J, cell] = x
#pragma once

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

void follow_blocks(ir::Kernel& kernel, Variant variant, const Target& target);

}  // namespace taichi_lite::passes
