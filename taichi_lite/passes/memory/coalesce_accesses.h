// Joins reads or writes of neighbouring scalars into runs, so that the components of a vector move
// with one address and a few shuffles instead of a gather each. For `w[i] = v[k]` on 3-vectors:
//
//   Before                              After
//   a = read(v_pointer, 3 * k, +0)      a, b, c = read(v_pointer, 3 * k, +0)
//   b = read(v_pointer, 3 * k, +1)
//   c = read(v_pointer, 3 * k, +2)
//   write(w_pointer, 3 * i, +0, a)      write(w_pointer, 3 * i, +0, a, b, c)
//   write(w_pointer, 3 * i, +1, b)
//   write(w_pointer, 3 * i, +2, c)
//
// On the CPU, a gather of a field also takes the scalars between two that lie close together, as
// `v[i, j].x` and `v[i, j + 1].x` do. Each lane then needs one load for both.
#pragma once

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

void coalesce_accesses(ir::Kernel& kernel, Variant variant, const Target& target);

}  // namespace taichi_lite::passes
