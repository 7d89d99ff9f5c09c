// Picks how many threads of a block run together in the SIMD lanes of a CPU. It changes no code.
//
//   Before                              After
//   v = shuffle(v, lane ^ 1)            32 lanes, so that a vector is a warp
//   pad[t] += pad[t + 16]               32 lanes, for code that counts on a warp running in step
//   tile[t // 16, t % 16] = v           16 lanes, so that a vector is a row
//   print(v)                            1 lane
#pragma once

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

// Whether the task is cooperative, and any of its threads may share a vector of any width.
bool has_free_lanes(const ir::Kernel& kernel, const ir::Task& task, int requested);

// `requested` is 0 where the user has not asked for a width.
void choose_block_lanes(ir::Kernel& kernel, int requested, const Target& target);

}  // namespace taichi_lite::passes
