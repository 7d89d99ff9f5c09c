// Dead code removal, which the GraphBuilder applies to every graph that it finishes.
#pragma once

#include "taichi_lite/ir/node.h"

namespace taichi_lite::ir {

// Drops the nodes, results and loop-carried values that no effect and no root yield depends on,
// and sets `Node::used`.
void prune(Graph& graph);

}  // namespace taichi_lite::ir
