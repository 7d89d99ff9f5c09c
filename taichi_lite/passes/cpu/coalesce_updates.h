// Joins additions to neighbouring scalars of a copied target into one `update` with several values,
// so that each lane adds to a cell's components with one vector operation.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void coalesce_updates(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
