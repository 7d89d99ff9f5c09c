// Writes the math functions out as arithmetic, so that they vectorise and need no library.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

// `fused` says whether the target rounds `mul_add` once.
void expand_math(ir::Kernel& kernel, bool fused);

}  // namespace taichi_lite::passes
