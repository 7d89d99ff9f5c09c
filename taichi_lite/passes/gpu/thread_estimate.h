// Tells the host about how many iterations a loop has, where its bounds come from arguments. A
// launch then starts no more blocks than have work.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

// The node is a parallel loop.
ir::ThreadEstimate estimate_iterations(const ir::Node& node);

}  // namespace taichi_lite::passes
