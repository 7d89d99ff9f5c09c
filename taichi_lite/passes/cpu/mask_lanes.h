// The SPMD vectoriser. It turns a task written for one lane into one in which values that differ
// between lanes are vectors, all control flow is uniform, and effects obey a mask of active lanes.
#pragma once

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

void mask_lanes(ir::Kernel& kernel, Variant variant, const Target& target);

}  // namespace taichi_lite::passes
