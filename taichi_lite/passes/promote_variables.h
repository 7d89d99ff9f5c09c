// Turns variables into SSA values. Those that a parallel loop shares become scratch buffers, and
// large ones with run-time indices become local buffers.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void promote_variables(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
