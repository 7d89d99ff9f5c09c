// Gives lanes to the outermost serial loops whose iterations cannot meet, by making them parallel
// loops for one thread. Simulators serialise their loops over a batch of worlds on the CPU, where
// each world still has its own column of every field.
//
//   Before                                  After
//   for body, world in ndrange(n, 64):      parallel for world in range(64):  # one thread
//       for k in range(joints[body]):           for body in range(n):
//           v[parent[k], world] += ...              for k in range(joints[body]):
//                                                       v[parent[k], world] += ...
//
// The levels of a nest along which iterations may meet stay serial, and keep their order.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

// It comes before `split_tasks`.
void free_serial_loops(ir::Kernel& kernel, Variant variant);

}  // namespace taichi_lite::passes
