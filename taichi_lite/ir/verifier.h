// Checks the rules that every pass relies on and must keep.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::ir {

// Throws an InternalError that names the first broken rule.
void verify(const Kernel& kernel);

}  // namespace taichi_lite::ir
