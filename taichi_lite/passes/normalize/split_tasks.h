// Cuts the kernel into serial and parallel tasks. A value that a later task needs is computed again
// there, or passed through scratch. So are the results.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void split_tasks(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
