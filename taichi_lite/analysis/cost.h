// Estimates what a parallel loop's body costs at a given SIMD width.
#pragma once

#include "taichi_lite/analysis/uniformity.h"
#include "taichi_lite/target.h"

namespace taichi_lite::analysis {

struct Cost {
  double total = 0;                 // simple instructions for one pass over all the lanes
  double lane_wise = 0;             // the part of that spent on one lane at a time
  double wide = 0;                  // the part spent on 64-bit vectors
  bool has_open_loop = false;       // one whose trip count is unknown
  bool has_divergent_loop = false;  // one that lanes leave at different times
};

// The cost of every op once, with an inner loop counted as a long stretch of code.
int code_size(const ir::Region& body);

Cost estimate_cost(const ir::Kernel& kernel, const ir::Region& body,
                   const ir::NodeMap<Variation>& variation, int lanes, const Target& target);

}  // namespace taichi_lite::analysis
