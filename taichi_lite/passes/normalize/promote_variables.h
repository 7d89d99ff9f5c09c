// Turns variables into SSA values, which are assigned once and so are easy to follow. Those that a
// parallel loop shares become scratch buffers, and large ones with run-time indices become local
// buffers.
//
//   Before                              After
//   t = c
//   if c < 0: t = -c                    t = select(c < 0, -c, c)
//   total = 0.0                         # `total` is a scratch buffer, which starts at zero
//   parallel for i in x:                parallel for i in x:
//       total += t * x[i]                   atomic_add(total[None], t * x[i])
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void promote_variables(ir::Kernel& kernel);
// The same, where a variable of up to `select_chain_limit` scalars does not count as large.
void promote_variables_up_to(ir::Kernel& kernel, int select_chain_limit);
// The same, but the variables with run-time indices stay as they are.
void promote_unindexed_variables(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
