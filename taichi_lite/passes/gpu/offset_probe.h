// Works out, ahead of a parallel loop, which element one of its atomics is first going to update.
// For the loop on the left:
//
//   parallel for p in x:                    if mass[p] > 0:
//       v[p] *= 0.5                             offset = int(x[p] * n) + 0
//       if mass[p] > 0:
//           for k in range(3):
//               grid[int(x[p] * n) + k] += mass[p]
//
// The probe changes nothing, and reads only what the iteration itself is going to read.
#pragma once

#include <functional>

#include "taichi_lite/ir/graph_builder.h"
#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

struct OffsetProbe {
  const ir::Kernel& kernel;
  Variant variant;
  const ir::Graph& graph;
  const ir::Node& loop;
  const ir::Node& update;
  // Gives the builder's value for one that does not change in the loop.
  std::function<ir::Value(ir::Value)> recompute;

  // The offset as an i32, or `otherwise` if the iteration does not get to the atomic. Null if it
  // depends on what the iteration has done by then.
  ir::Value emit(ir::GraphBuilder& builder, const ir::Values& indices, ir::Value otherwise) const;
};

}  // namespace taichi_lite::passes
