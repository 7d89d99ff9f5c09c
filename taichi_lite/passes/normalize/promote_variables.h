// Turns variables into SSA values. Those that a parallel loop shares become scratch buffers, and
// large ones with run-time indices become local buffers.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void promote_variables(ir::Kernel& kernel);
// The same, where a variable of up to `select_chain_limit` scalars does not count as large.
void promote_variables_up_to(ir::Kernel& kernel, int select_chain_limit);

}  // namespace taichi_lite::passes
