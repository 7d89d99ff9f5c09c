// Leaves only the updates that the hardware has an atomic for, and exclusive additions to a run.
// Other exclusive ones become a read and a write, and the rest become compare-and-swap loops.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void expand_atomics(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
