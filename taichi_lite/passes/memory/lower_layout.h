// Turns logical accesses into a pointer, an offset and a constant displacement, the last two in
// scalars. Accesses that differ by a constant then share one offset. Here `v` is a field of
// 3-vectors, and `m` has rows of 200:
//
//   Before                              After
//   t = v[i].y                          t = read(v_pointer, 3 * i, +1)
//   m[i, j + 1] = t                     write(m_pointer, 200 * i + j, +1, t)
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void lower_layout(ir::Kernel& kernel, Variant variant);

}  // namespace taichi_lite::passes
