// Picks how many threads of a block run together in the SIMD lanes of a CPU. It changes no code.
//
//   The loop                                                    Lanes
//   exchanges values within warps                               32, so that a vector is a warp
//   reads shared elements that it writes between two barriers   32, for code that counts on that
//   prints, or waits for a lock                                 1
//   splits its threads into rows, as with `thread % 16`         one row
#pragma once

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

// `requested` is 0 where the user has not asked for a width.
void choose_block_lanes(ir::Kernel& kernel, int requested, const Target& target);

}  // namespace taichi_lite::passes
