// Makes constants of the short last extents that the variant knows. A NumPy array of shape (n, 3)
// then has the constant strides of a field of vectors, and loops over its last axis can be
// unrolled.
//
//   Before                              After
//   parallel for i in range(n):         parallel for i in range(n):
//       for k in range(x.shape[1]):         for k in range(3):
//           x[i, k] /= mass[i]                  x[i, k] /= mass[i]
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void fix_short_rows(ir::Kernel& kernel, Variant variant);

}  // namespace taichi_lite::passes
