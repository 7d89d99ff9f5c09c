// Makes plain updates of the atomics whose element no other iteration changes.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void demote_atomics(ir::Kernel& kernel, Variant variant);

}  // namespace taichi_lite::passes
