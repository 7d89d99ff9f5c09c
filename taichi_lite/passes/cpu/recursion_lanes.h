// Whether a parallel loop with a recursion in it gains from SIMD lanes.
//
// Each lane takes its own way through the calls, so its frames are gathered and scattered, and it
// idles while others finish. That is only repaid by arithmetic that the lanes run in step, as when
// every ray is tested against the same spheres, or all lanes recurse to the same depth.
#pragma once

#include "taichi_lite/analysis/uniformity.h"
#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

// The lanes divide the call stack among themselves, so each has at least this share of it.
inline constexpr int most_recursive_lanes = 8;

bool recursion_repays_lanes(const ir::Region& body,
                            const ir::NodeMap<analysis::Variation>& variation);

}  // namespace taichi_lite::passes
