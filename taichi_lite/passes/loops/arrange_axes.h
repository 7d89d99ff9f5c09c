// Makes the innermost axis of each parallel loop the one along which memory is contiguous, since
// that is the axis that lanes and GPU threads share out. On the CPU, trailing axes too short to
// fill a vector are unrolled into the body.
#pragma once

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

void arrange_axes(ir::Kernel& kernel, const Target& target);

}  // namespace taichi_lite::passes
