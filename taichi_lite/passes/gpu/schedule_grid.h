// Replaces each `parallel` node with a grid-stride loop, whose bounds the device computes.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void schedule_grid(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
