// Leaves only the updates that a GPU has an exact atomic for, and writes out block reductions.
#pragma once

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes {

void expand_gpu_atomics(ir::Kernel& kernel);

}  // namespace taichi_lite::passes
