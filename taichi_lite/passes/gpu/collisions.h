// Finds the atomics for which several threads of a warp are likely to name one address, as in
// `sums[i] += a[i, j]` or `pooled[i // 8] += a[i]`. Memory takes those one after another, so it
// pays to combine them first. An address that the data picks is not counted: the search for equal
// ones costs more than the atomic.
#pragma once

#include "taichi_lite/ir/node.h"

namespace taichi_lite::passes {

// Marks `update` nodes of the parallel loop, whose last index differs from thread to thread.
ir::NodeMap<bool> find_likely_collisions(const ir::Graph& graph, const ir::Node& loop);

}  // namespace taichi_lite::passes
