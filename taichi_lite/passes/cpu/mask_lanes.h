// The SPMD vectoriser. It turns a task written for one lane into one in which values that differ
// between lanes are vectors, all control flow is uniform, and effects obey a mask of active lanes.
// With 16 lanes:
//
//   Before                              After
//   i = at + lane_index
//   t = x[i]                            t = x[at : at + 16]  # a vector
//   if t > 0:                           mask = t > 0
//       y[i] = t                        if any(mask):
//                                           if all(mask): y[at : at + 16] = t
//                                           else: y[at : at + 16] = t where mask
#pragma once

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

void mask_lanes(ir::Kernel& kernel, Variant variant, const Target& target);

}  // namespace taichi_lite::passes
