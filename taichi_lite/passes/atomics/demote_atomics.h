// Makes plain updates of the atomics whose element no other iteration changes. The language makes
// every `+=` on a field atomic, and most need not be.
//
//   Before                              After
//   parallel for i in x:                parallel for i in x:
//       atomic_add(y[i], x[i])              y[i] = y[i] + x[i]
//       atomic_add(z[b[i]], x[i])           atomic_add(z[b[i]], x[i])  # b may repeat an index
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void demote_atomics(ir::Kernel& kernel, Variant variant);

}  // namespace taichi_lite::passes
