// Stops the kernel, with the index and the shape, before any access outside a field or an array.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void check_bounds(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
