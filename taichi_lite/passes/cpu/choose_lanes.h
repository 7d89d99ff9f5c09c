// Picks the SIMD width of each parallel task from a cost estimate, and records why.
#pragma once

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

// A nonzero `requested` overrides the estimate, but not the cases that need one lane.
void choose_lanes(ir::Kernel& kernel, int requested, const Target& target);

}  // namespace taichi_lite::passes
