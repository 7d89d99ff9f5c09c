// Loads an element once where the kernel reads it again, or reads what it has just stored. The
// backward pass then adds to its gradient once, and depends less on what memory holds by then.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes::autodiff {

void reuse_loads(ir::Kernel& kernel);

}  // namespace taichi_lite::passes::autodiff
