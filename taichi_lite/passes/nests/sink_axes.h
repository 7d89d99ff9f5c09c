// Makes a serial inner loop of an axis that a parallel loop only sums over. The updates are then
// each iteration's own, and need no atomics.
//
//   Before                                     After
//   parallel for i, j, k in ndrange(n, m, p):  parallel for i, j in ndrange(n, m):
//       atomic_add(c[i, j],                        for k in range(p):
//                  a[i, k] * b[k, j])                  atomic_add(c[i, j], a[i, k] * b[k, j])
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void sink_axes(ir::Kernel& kernel, Variant variant);

// A parallel task's graph with these axes as serial loops, whatever the body does.
std::shared_ptr<const ir::Graph> sink(const ir::Graph& graph, std::vector<std::size_t> axes);

}  // namespace taichi_lite::passes
