// Makes serial loops of a parallel loop that runs in order, inside a parallel loop of one
// iteration. The lanes are then free for the independent loops within it.
//
//   Before                              After
//   parallel for i in x:  # in order    parallel for _ in range(1):
//       for j in range(n): ...              for i in range(x.shape[0]):
//                                               for j in range(n): ...
#pragma once

#include <memory>

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

std::shared_ptr<const ir::Graph> as_single_iteration(const ir::Graph& graph);

}  // namespace taichi_lite::passes
