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
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void coalesce_accesses(ir::Kernel& kernel, Variant variant);

}  // namespace taichi_lite::passes
