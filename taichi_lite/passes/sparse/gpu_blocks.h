// How a GPU's threads hand out and take back the blocks of a pool. On the CPU, kernels call
// sparse::BlockEditor instead, which describes the protocol.
#pragma once

#include "taichi_lite/passes/sparse/tree_columns.h"

namespace taichi_lite::passes {

// Gives the block's i32 number. Where the pool has no room it sets `Counter::exhausted`, and gives
// the discarded block.
ir::Value claim_on_gpu(TreeColumns& columns, int pointer, ir::Value position);
void release_on_gpu(TreeColumns& columns, int pointer, ir::Value position);
// Frees one entry of the pool's released blocks, unless that has been claimed again.
void collect_on_gpu(TreeColumns& columns, int pool, ir::Value entry, bool zero_again);

// A load that sees what other threads have stored during the task.
ir::Value load_relaxed(const ir::Element& element);

}  // namespace taichi_lite::passes
