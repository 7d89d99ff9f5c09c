// Turns logical accesses into a pointer, an offset and a constant displacement.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void lower_layout(ir::Kernel& kernel, Variant variant);

}  // namespace taichi_lite::passes
