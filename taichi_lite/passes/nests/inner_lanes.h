// Gives the lanes to an inner loop. Each iteration of the parallel loop then takes its turn, and
// runs that loop a vector at a time. The code around the loop keeps its own lanes.
//
//   Before                              After
//   parallel for i in range(n):         parallel for i in range(n):
//       s = 0                               s = per_lane i:
//       for j in range(m):                      partial = -0.0
//           s += a[i, j]                        for at in range(0, m, 16):
//       y[i] = s                                    if at + lane_index < m:
//                                                       partial += a[i, at + lane_index]
//                                               yield 0 + reduce_lanes(partial)
//                                           y[i] = s
//
// Where the number of trips is only known at run time, the loop as written serves the short ones.
// A search only skips ahead in this way, and the loop as written goes on from what it finds.
#pragma once

#include <memory>

#include "taichi_lite/passes/nests/nest_plan.h"

namespace taichi_lite::passes {

std::shared_ptr<const ir::Graph> move_lanes_inward(const ir::Kernel& kernel, const ir::Graph& graph,
                                                   const NestPlan& plan, Variant variant);

}  // namespace taichi_lite::passes
