// Brings every thread of a block to each barrier, and every thread of a warp to each exchange, so
// that these mean the same on all backends. A thread that the program sends another way comes along
// with its `active` flag off, and does nothing else.
//
//   Before                              After
//   if t < n:                           active = t < n
//       pad[t] = x[t]                   if count_threads(active) > 0:
//       barrier()                           if active: pad[t] = x[t]
//       y[t] = ballot(pad[0] > 0)           barrier()
//                                           p = pad[0] > 0 if active else False
//                                           mask = ballot(active & p)
//                                           if active: y[t] = mask
//
// A branch or loop that all threads are sure to take alike stays as it is.
#pragma once

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

void converge_threads(ir::Kernel& kernel, Variant variant, const Target& target);

}  // namespace taichi_lite::passes
