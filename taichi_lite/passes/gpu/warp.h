// Combines values between the threads of a GPU without going through global memory.
#pragma once

#include "taichi_lite/ir/threads.h"

namespace taichi_lite::passes {

// Combines one value from every thread of the block, all of which must get here. Thread 0 has the
// total. Threads that ran no iteration hold the identity, so a partial warp needs no care.
ir::Value reduce_in_block(ir::GraphBuilder& builder, ir::Kernel& kernel, int block_size,
                          ir::AtomicOp op, ir::Value value);

// How many threads of the warp have the key of an earlier one. All of them must get here.
ir::Value count_repeated_keys(ir::GraphBuilder& builder, ir::Value key);

// Among the threads of a warp that are here together, combines the values of those with equal keys.
// Returns whether this thread is the one of its kind that is left with the totals.
ir::Value combine_equal_keys(ir::GraphBuilder& builder, ir::Value key, ir::AtomicOp op,
                             ir::Values& values);

}  // namespace taichi_lite::passes
