// Unrolls the short loops whose counters index local vectors and matrices. Those then stay in
// registers, and need no chain of selects, as if the program had used `ti.static`.
//
//   Before                              After
//   for k in range(3):                  s += v[0] * w[0]
//       s += v[k] * w[k]                s += v[1] * w[1]
//                                       s += v[2] * w[2]
//
// To see the counters, it first promotes the variables that have no run-time index. It leaves a
// kernel that uses `ti.simt` to `unroll_windows`, which knows what `jam_phases` needs.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void unroll_indexing_loops(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
