// Runs the trips that all the lanes have in common without a mask. In a triangular nest, or over a
// window around the index, those are nearly all.
//
//   Before                              After
//   parallel for i in range(n):         parallel for i in range(n):
//       for j in range(n - i):              common = the least n - i of the lanes
//           s += a[j] * a[i + j]            for j in range(common):
//                                               s += a[j] * a[i + j]
//                                           for j in range(common, n - i):
//                                               s += a[j] * a[i + j]
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void share_trips(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
