// Removes what the frontend says for the sake of differentiation, and all that only that needs.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void drop_hints(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
