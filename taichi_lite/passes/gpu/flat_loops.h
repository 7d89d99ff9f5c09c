// Finds the loops over several axes that only walk through memory in order, as
// `for i, j in a: c[i, j] = 2 * a[i, j]` does. Such a loop may run as one long row: its last index
// runs on past its axis, and the others stay at their first value.
#pragma once

#include <functional>

#include "taichi_lite/ir/graph_builder.h"

namespace taichi_lite::passes {

struct FlatLoop {
  // A u1 that is known before the loop starts. For arrays it compares their shapes with the loop's.
  // It is a constant false if the loop is not flat, or is not likely to be.
  ir::Value holds;
  ir::Value length;  // i64
};

// The node is a parallel loop whose accesses are physical. `recompute` gives the builder's value
// for one that does not change in the loop.
FlatLoop find_flat_loop(ir::GraphBuilder& builder, const ir::Graph& graph, const ir::Node& node,
                        const std::function<ir::Value(ir::Value)>& recompute);

}  // namespace taichi_lite::passes
